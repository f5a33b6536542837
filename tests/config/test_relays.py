"""A relayed configuration: its slips, its ledger, its manifest and what it promises."""

import base64
import json

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from jsonschema import Draft202012Validator

from hushtally.base.json_text import to_json
from hushtally.config.cover import configured_sigma, relayed_figures
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.ingest.screening import screen
from hushtally.manifest.document import manifest_schema
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.guarantee import combined_guarantee, guarantee_of
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from hushtally.wire.envelopes import point_of
from tests.support.deployment import START
from tests.support.invoking import invoke

KEY, OTHER_KEY = (
    base64.b64encode(point_of(ec.derive_private_key(each, ec.SECP256R1()).public_key())).decode()
    for each in (1, 2)
)
WEEK = 7 * 86400
RELAYED = f"""start = 2026-01-01
window = "7d"
local_epsilon = 8
relay = "partner"
[relays.partner]
url = "https://relay.example.org/tool/"
public_key = "{KEY}"
private_key = "file:relay.key"
token = "env:TOKEN"
[budgets.year]
epsilon = 8
delta = 1e-6
per = "365d"
[metrics.os]
mechanism = "randomized_response"
values = ["mac", "other"]
default = "other"
"""
MORE = """[metrics.plugins]
mechanism = "padded_set"
values = ["a", "b", "c"]
max_items = 2
lasting = true
[metrics.ms]
mechanism = "histogram"
edges = [0, 1, 2, 3]
default = "none"
one_in = 2
"""
DIRECT = RELAYED + 'relay = ""\nlocal_epsilon = 2\n'
EARLIER = """[[metrics.os.earlier]]
mechanism = "randomized_response"
values = ["mac", "other"]
local_epsilon = 2
"""


def write(folder, text):
    (path := folder / "hushtally.toml").write_text(text)
    return path


def enrolled(folder, text):
    Ledger.create(config := load_config(write(folder, text)))
    with Ledger(config) as ledger:
        ledger.enroll()
    return ledger


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"env:TOKEN"', '"hunter2"', "partner.token: must say where"),
        ('"env:TOKEN"', '["hunter2"]', "partner.token: must be text"),
        ('"file:relay.key"', '"-----BEGIN hunter2"', "private_key: must say where"),
        ("file:relay.key", "file:releases/relay.key", "private_key: must stay private"),
        (KEY, "hunter2", "public_key: is not an uncompressed point"),
        (KEY, KEY[:40] + "AAAA" + KEY[44:], "public_key: is not an uncompressed point"),
        ("https:", "http:", "url: must begin with https"),
        ("https://relay", "http://localhost", "url: must begin with https"),
        ("https://", "", "url: is not a URL"),
        (".org", ".org:hunter2", "url: is not a URL"),
        ("https://", "https://me:hunter2@", "url: has a user"),
        ("tool/", "tool?token=hunter2", "url: has a query"),
        ('relay = "partner"', 'relay = "patner"', "name one of: partner"),
        ('relay = "partner"', 'relay.token = "hunter2"', "relay: must be a name"),
        ("[relays.partner]", '[relays]\nx = "hunter2"', "under [relays.NAME]"),
        ("delta = 1e-6", "", "write delta = 1e-6 under [budgets.year]"),
        ('per = "365d"', "", 'write per = "365d" under [budgets.year]'),
        ('default = "other"', "max_reports_per_client = 2", "must be 1 for a relayed"),
        ('default = "other"', "optional = true", "optional: would show the relay"),
        (
            '"randomized_response"',
            '"padded_set"\nmax_items = 2\nrelay = ""',
            "only through a relay",
        ),
        ("randomized_response", "subset_selection", 'use "randomized_response"'),
        ("randomized_response", "set_hashing", 'use "padded_set"'),
        ("randomized_response", "one_bit_mean", 'use "histogram"'),
    ],
)
def test_a_slip_is_named_and_no_secret_is_quoted(tmp_path, old, new, said):
    with pytest.raises(ConfigError) as raised:
        load_config(write(tmp_path, RELAYED.replace(old, new)))
    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["http://localhost:1/p", "http://127.0.0.1/p", "http://[::1]:1/p"])
def test_a_relay_on_this_machine_needs_no_https(tmp_path, url):
    text = RELAYED.replace("https://relay.example.org/tool", url)
    relay = load_config(write(tmp_path, text)).relay("partner")
    assert (relay.url, relay.private_key) == (url, f"file:{tmp_path / 'relay.key'}")


def test_the_manifest_pins_the_relay_the_budget_and_the_cover(tmp_path):
    path = write(tmp_path, RELAYED + MORE)
    text = invoke("manifest", path).stdout
    manifest, validator = json.loads(text), Draft202012Validator(json.loads(manifest_schema()))
    validator.validate(manifest)
    assert not validator.is_valid({k: v for k, v in manifest.items() if k != "relay"})
    assert "TOKEN" not in text
    assert manifest["relay"] == {
        "url": "https://relay.example.org/tool",
        "public_key": KEY,
        "budget": {"epsilon": 8, "delta": 1e-6, "per": 365 * 86400},
    }
    stated = {
        name: (each["cells"], each["epsilon"], each["possible_values"], each["parameters"])
        for name, each in manifest["metrics"].items()
    }
    assert stated == {
        "os": (2, 8, 2, {"local_epsilon": 8}),
        "plugins": (5, 16, 8, {"local_epsilon": 8, "max_items": 2}),
        "ms": (4, 8, 4, {"local_epsilon": 8, "edges": [0, 1, 2, 3]}),
    }
    for name, metric in load_config(path).metrics.items():
        assert manifest["metrics"][name]["sigma"] == ReleaseNoise.for_metric(metric).scale


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (DIRECT + MORE, "directly: os"),
        (RELAYED + "release_epsilon = 1\n", "a delivery cannot be withheld"),
        (
            RELAYED
            + 'budget = "year"\n[budgets.b]\nepsilon = 1\ndelta = 1e-6\nper = "7d"\n'
            + MORE.replace("mechanism", 'budget = "b"\nmechanism'),
            "under budget b: ms, plugins",
        ),
    ],
)
def test_a_manifest_that_would_weaken_the_guarantee_is_refused(tmp_path, text, said):
    assert said in invoke("manifest", write(tmp_path, text), exit_code=2).output


def test_the_figures_are_for_a_year(tmp_path):
    def figures(text):
        return relayed_figures(load_config(write(tmp_path, text)).metrics.values())

    yearly = figures(RELAYED + MORE)
    assert (yearly.epsilon, round(yearly.changed_epsilon, 1)) == (8, 12.1)
    assert yearly.delta - 1e-6 == pytest.approx((1 + np.exp(8)) * 53 * 4e-23, rel=1e-3, abs=0)
    assert figures(RELAYED.replace("365d", "183d")).epsilon == yearly.changed_epsilon
    assert figures(RELAYED.replace("epsilon = 8\ndelta", "epsilon = 60\ndelta")).delta == 1
    assert figures(RELAYED + "release_epsilon = 2\n").epsilon > 8
    assert figures(DIRECT) is None


def test_the_notice_and_the_page_name_every_party(tmp_path):
    enrolled(tmp_path, RELAYED + EARLIER)
    path = tmp_path / "hushtally.toml"
    invoke("report", path, "--out", tmp_path / "page.html")
    notice, page = invoke("manifest", path, "--notice").stdout, (tmp_path / "page.html").read_text()
    for text in (" ".join(notice.split()), page):
        assert "operator learns at most an epsilon of 8 (at delta 1.01e-06)" in text
        assert "or for the whole project is reached, which the operator can bring about" in text
        assert "whoever reads the results" in text
        assert "it learns at most an epsilon of 12.06" in text
        assert "relayed reports add up to an epsilon of at most 432" in text
    assert "direct reports add up to an epsilon of at most 108" in page
    assert "direct" not in notice
    assert "our server sees" not in notice


def test_the_ledger_keeps_a_relays_key_and_its_first_since(tmp_path):
    with Ledger(enrolled(tmp_path, RELAYED).config) as ledger:
        assert [ledger.relay_since("partner", told) for told in (5, 9, 1)] == [5, 5, 5]
    enrolled(tmp_path, RELAYED.replace("example.org", "example.net"))
    with pytest.raises(ConfigError, match="public_key: changed"):
        enrolled(tmp_path, RELAYED.replace(KEY, OTHER_KEY))


def test_only_apply_lowers_a_cover(tmp_path):
    def sigmas(release_epsilon):
        config = enrolled(tmp_path, RELAYED + f"release_epsilon = {release_epsilon}\n").config
        with Ledger(config) as ledger:
            metric = config.metric("os")
            return ledger.cover_sigma("os", metric.mechanism.fingerprint), configured_sigma(metric)

    (first, small), (second, large), (third, _) = sigmas(0.5), sigmas(0.25), sigmas(0.5)
    assert first == small < large == second == third
    path = tmp_path / "hushtally.toml"
    assert "only with --apply: the cover of os" in invoke("budget", path).output
    assert sigmas(0.5) == (large, small)
    assert "applied: the cover of os" in invoke("budget", path, "--apply").output
    assert sigmas(0.5) == (small, small)


def test_a_direct_report_of_a_relayed_generation_is_rejected(tmp_path):
    config = enrolled(tmp_path, RELAYED + EARLIER).config
    relayed, direct = config.metric("os").generations
    reports = [Report(metric="os", time=START, fingerprint=each) for each in (relayed, direct)]
    batches = Batches()
    batches.add(ReportBatch(reports=reports, received=START).SerializeToString(), Origin())
    screened = screen(config, batches)
    assert [(each.fingerprint, len(each)) for each in screened.accepted] == [(direct, 1)]
    assert "relayed_generation" in repr(screened)


def guarantee_in(ledger, week):
    with Ledger(ledger.config) as ledger:
        metric, window = ledger.config.metric("os"), START + week * WEEK
        then = metric.at(window)
        cover = {key: (50.0,) for key, each in then.generations.items() if each.mechanism.relay}
        tally = Tally("os", window, np.zeros(then.shape, np.int64), cover=cover)
        [release] = ledger.charge([draft(metric, tally)], read_at=START + 9 * WEEK)
        return guarantee_of(metric, release)


def test_a_metric_moves_to_a_relay_and_each_window_states_its_own_guarantee(tmp_path):
    assert b"relay" not in to_json(guarantee_in(enrolled(tmp_path, DIRECT), 0))
    with pytest.raises(ConfigError, match=r"\[\[metrics.os.earlier\]\]"):
        enrolled(tmp_path, RELAYED)
    moved = enrolled(tmp_path, RELAYED + EARLIER + "end = 2026-01-15\n")
    direct, both, relayed = (guarantee_in(moved, week) for week in range(3))
    assert not direct.relayed
    assert (relayed.relayed.has_direct, relayed.relayed.in_a_year.epsilon) == (False, 8)
    assert "report directly" not in relayed.summary
    for each in (both, combined_guarantee([direct, relayed]), combined_guarantee([both, relayed])):
        assert each.relayed.has_direct
        assert each.summary.count("operator learns") == each.summary.count("report directly") == 1
