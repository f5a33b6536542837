"""What Apprise would hand to each service. Nothing leaves the process."""

import email
import html
import json
import re
import smtplib
from unittest.mock import MagicMock

import pytest
import requests

from hushtally.notify.recipients import Recipient
from tests.notify.conftest import told, url_of

TEXT = "a @channel <!channel> @everyone <@123> <b>x</b> *y* _z_ [t](u) `c` & :100:"
DISCORD = f"discord://{'1' * 18}/{'a' * 64}"


@pytest.fixture
def posted(monkeypatch):
    """Sends the text to a URL, and returns the JSON that the service would get."""

    def post(url):
        bodies = []

        def answer(_, request, **__):
            bodies.append(json.loads(request.body))
            response = requests.Response()
            response.status_code, response._content = 200, b"ok"
            return response

        monkeypatch.setattr(requests.Session, "send", answer)
        Recipient(1, url).send(TEXT)
        [body] = bodies
        assert not re.search(r"@\w", json.dumps(body, ensure_ascii=False))
        return body

    return post


def shown(text):
    return text.replace("\N{ZERO WIDTH SPACE}", "").replace("\N{NO-BREAK SPACE}", " ")


def test_json(inbox):
    Recipient(1, url_of(inbox)).send(f"{TEXT}\n")
    assert told(inbox) == [TEXT + r"\n"]


def test_slack(posted):
    body = posted("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
    text = body["attachments"][0]["text"]
    assert (body["mrkdwn"], "<" in text, shown(html.unescape(text))) == (False, False, TEXT)


@pytest.mark.parametrize("url", [DISCORD, f"{DISCORD}?format=markdown"])
def test_discord(posted, url):
    body = posted(url)
    text = body["embeds"][0]["description"] if "embeds" in body else body["content"]
    assert not re.search(r"[*_`<\[]", re.sub(r"\\.", "", text))
    assert shown(re.sub(r"\\(.)", r"\1", text)).endswith(TEXT)
    assert "allow_mentions" not in body


def test_telegram(posted):
    body = posted("tgram://123456789:abcdefg_hijklmnop/100")
    text = body["text"].removeprefix("<b>hushtally</b>")
    assert (body["parse_mode"], "<" in text) == ("HTML", False)
    assert shown(html.unescape(text)).strip() == TEXT


def test_email(monkeypatch):
    monkeypatch.setattr(smtplib, "SMTP", smtp := MagicMock())
    smtp.return_value.sendmail.return_value = {}
    Recipient(1, "mailto://127.0.0.1?from=a@example.org&to=b@example.org").send(TEXT)
    message = email.message_from_string(smtp.return_value.sendmail.call_args.args[2])
    assert message.get_content_type() == "text/plain"
    assert message.get_payload(decode=True).decode() == TEXT
