"""The sample notice says what the manifest holds, and never overstates the protection."""

import json
import shlex

import pytest
from markdown_it import MarkdownIt

from tests.support.deployment import ROOT, write_config
from tests.support.docs import block
from tests.support.invoking import invoke


def notice(path):
    return invoke("manifest", path, "--notice").stdout_bytes.decode()


def edited(folder, old, new, more='default = "no"'):
    path = write_config(folder, more=more)
    path.write_text(path.read_text().replace(old, new))
    return notice(path)


def test_the_documented_notice(monkeypatch):
    monkeypatch.chdir(ROOT)
    command = shlex.split(block("docs/clients.md", "sh", "--notice"))[1:]
    assert invoke(*command).stdout == (ROOT / "examples/notice.md").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/mechanisms/*.toml")), ids=str)
def test_remembered_noise_and_optional_metrics_are_disclosed(path):
    text, remembers = notice(path), path.stem in ("rappor", "one_bit_mean", "d_bit_flip")
    assert ("remembers noise" in text) == ("lasting pattern" in text) == remembers
    assert ("Whether you had an answer" in text) == ("optional = true" in path.read_text())


@pytest.mark.parametrize(
    ("epsilon", "said"),
    [
        (0.07, "is 0.07. Someone"),
        (0.001, "at most 51% sure"),
        (1, "at most 74% sure"),
        (5, "at most 99.4% sure"),
        (7, "assume that it can reveal your answer"),
    ],
)
def test_figures_are_rounded_towards_less_privacy(tmp_path, epsilon, said):
    assert said in edited(tmp_path, "local_epsilon = 2", f"local_epsilon = {epsilon}")


def test_the_last_window_lasts_past_the_end(tmp_path):
    text = edited(tmp_path, '"1d"', '"6h"', more='default = "no"\nend = 2026-01-02T01:00:00Z')
    assert "each period of 6 hours, until 2026-01-02 06:00:00 UTC." in text


def test_values_stay_text(tmp_path):
    values = ["<b>x</b>", "[a](http://a.example)", "`", "a``b", "*x*", " pad ", " ", "&amp;", "\\"]
    listed = json.dumps([*values, "a\r# b\u202e"])
    text = edited(tmp_path, '["no", "yes"]', listed, more="optional = true")
    parts = [part for block in MarkdownIt().parse(text) for part in block.children or ()]
    spans = [part.content for part in parts if part.type == "code_inline"]
    assert spans == ["crashed", *values, "a\\r# b\\u202e"]
    assert not {"html_inline", "link_open"} & {part.type for part in parts}


def test_a_long_list_is_cut(tmp_path):
    listed = json.dumps(list(map(str, range(1100))))
    assert "`49` or 1,050 more." in edited(tmp_path, '["no", "yes"]', listed, "optional = true")


def test_the_notice_leads_with_both_parties_and_names_settings_and_sampling(tmp_path):
    more = 'default = "no"\nlasting = true\none_in = 7'
    text = notice(write_config(tmp_path, top="device_epsilon = 5", more=more))
    introduction, metric = (" ".join(each.split()) for each in text.split("## "))
    assert "at most 4, within a limit of 5" in introduction
    assert "an epsilon of 10 for all time" in introduction
    for words in ("lasting setting", "show when your answer changed", "in one of every 7 such"):
        assert words in metric
        assert words not in notice(write_config(tmp_path, more='default = "no"'))


@pytest.mark.parametrize("text", ["1. <b>*a*</b> [b](c) `d` &amp; \\", "# a", "- a", "> v1.5?"])
def test_a_description_stays_text(tmp_path, text):
    path = write_config(tmp_path, more=f'default = "no"\ndescription = {json.dumps(text)}')
    parsed = MarkdownIt().parse(notice(path).partition("`crashed`")[2])
    assert parsed[0].type == "paragraph_open"
    assert [(part.type, part.content) for part in parsed[1].children] == [("text", text)]
