"""Values that JSON cannot carry, and so the conformance suite cannot try."""

import enum
import json
import logging
import math
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hushtally_client import Telemetry
from hushtally_client.address import Address
from hushtally_client.held import Held
from hushtally_client.manifest import read_manifest


class Answer(str, enum.Enum):  # noqa: UP042 (its str() differs from its content)
    YES = "yes"


Word = enum.Enum("Word", {"OK": "yes", "VERSION": "1.5"})
Named = enum.Enum("Named", ["NO", "YES"])  # NO has the value 1, which is listed too
Counted = enum.IntEnum("Counted", ["ONE"])


class Hostile(Mapping):
    def __getattribute__(self, name):
        raise RuntimeError("private text")

    __getitem__ = __iter__ = __len__ = __str__ = __repr__ = lambda *_: 1 / 0


@pytest.mark.parametrize("value", [2, 1.5, b"yes", None, ["yes"], "\ud800", "private text"])
def test_a_bad_value_is_the_default_and_is_never_quoted(app, caplog, value):
    telemetry = app.enabled()
    telemetry.set("crashed", "yes")
    telemetry.set("crashed", value)
    assert telemetry.flush() == 1
    assert app.crashes() == [0]
    assert [each.levelno for each in caplog.records] == [logging.WARNING]
    assert "private text" not in caplog.text


def test_a_hostile_object_harms_no_call(app, caplog):
    telemetry, hostile = app.enabled(), Hostile()
    for call in (telemetry.set, telemetry.add, telemetry.sample, telemetry.segment):
        call("crashed", hostile)
        call(hostile, "yes")
    assert telemetry.flush() == 1
    assert app.crashes() == [0]
    assert "private text" not in caplog.text


@pytest.mark.parametrize(
    ("value", "held"),
    [
        *((each, "yes") for each in (Answer.YES, Word.OK, Named.YES, True, np.True_)),
        *((each, "no") for each in (Named.NO, False, np.str_("no"), np.array("no"))),
        *((each, "1") for each in (1, 1.0, np.uint8(1), Decimal(1), Counted.ONE)),
    ],
    ids=repr,
)
def test_ordinary_ways_to_give_a_listed_value_work(app, value, held):
    telemetry = app.enabled(strict=True)
    telemetry.set("crashed", value)
    assert telemetry.pending()["crashed"]["value"] == held


@pytest.mark.parametrize(
    "items",
    [
        {"yes": 0, "NO": 0}.keys(),
        iter(["yes", "NO"]),
        np.array(["yes", "NO"]),
        [Word.OK, Named.NO],
        [Path("yes"), "NO"],
    ],
    ids=lambda each: type(each).__name__,
)
def test_ordinary_ways_to_give_a_set_work(app, items):
    app.manifest = app.manifest_with_plugins
    telemetry = app.enabled(strict=True)
    telemetry.set("plugins", items)
    assert telemetry.pending()["plugins"]["value"] == ["yes", "NO"]


def test_a_segment_may_be_an_enums_member(app):
    telemetry = app.enabled(strict=True)
    telemetry.segment("crashed", Word.VERSION)
    assert telemetry.pending()["crashed"]["segment"] == "1.5"


@pytest.mark.parametrize(
    ("value", "held"),
    [
        (math.inf, 30),
        (-(10**400), 0),
        (Decimal("12.5"), 12.5),
        (Fraction(25, 2), 12.5),
        (np.float32(12.5), 12.5),
        (np.int64(7), 7),
        (Counted.ONE, 1),
        (np.array(2.5), 2.5),
        *((bad, None) for bad in (math.nan, Decimal("sNaN"), "12", True, np.True_, 1j)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_number_or_bad_value_makes_an_optional_metric_report(app, value, held):
    telemetry = app.enabled()
    telemetry.sample("startup", value)
    assert telemetry.pending()["startup"]["value"] == held
    assert telemetry.flush() == 2


def test_each_sample_is_as_likely_as_any_other(app):
    metric, kept = read_manifest(app.manifest).metrics["startup"], Counter()
    for _ in range(8000):
        held = Held({})
        for number in range(4):
            held.sample(metric, number)
        kept[held.value_of(metric)] += 1
    assert kept == pytest.approx(dict.fromkeys(range(4), 2000), abs=240)  # six standard errors


@pytest.mark.parametrize(
    ("call", "metric", "value", "message"),
    [
        ("set", "crashed", "maybe", "one of its listed strings"),
        ("set", "crash", "yes", "use one of crashed, startup"),
        ("add", "crashed", "yes", "is no set"),
        ("count", "crashed", 1, "is no number"),
        ("sample", "startup", "3", "takes a number"),
        ("segment", "startup", "1.5", "has no segments"),
    ],
)
def test_strict_mode_raises_also_without_consent(app, call, metric, value, message):
    with pytest.raises(ValueError, match=message):
        getattr(app.open(strict=True), call)(metric, value)
    assert not app.folder.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=3), "another version"),
        (lambda manifest: manifest["metrics"]["crashed"].update(mechanism="new"), "later version"),
        (lambda manifest: manifest["metrics"]["crashed"].pop("window"), "lacks the key 'window'"),
        (lambda manifest: manifest.update(metrics={}), "no metrics"),
    ],
)
def test_an_unusable_manifest_is_refused_at_once(app, change, message):
    manifest = json.loads(app.manifest)
    change(manifest)
    with pytest.raises(ValueError, match=message):
        Telemetry(json.dumps(manifest), app.server.url, app.folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_however_it_was_saved(app, tmp_path, encoding):
    (file := tmp_path / "manifest.json").write_text(app.manifest, encoding)
    for given in (file, file.read_bytes(), file.read_text(encoding), json.loads(app.manifest)):
        assert read_manifest(given).metrics.keys() == {"crashed", "startup"}


def test_what_is_no_manifest_is_refused_at_once(app, tmp_path):
    misread = app.manifest.encode("utf-16").decode("cp1252")
    for given in ("manifest.json", tmp_path / "absent.json", misread, repr({"a": 1}), [], None):
        with pytest.raises(ValueError, match="Path of its file"):
            read_manifest(given)


@pytest.mark.parametrize(
    ("url", "reports", "ended"),
    [
        ("https://a.example", "/v1/reports", "/v1/ended"),
        ("HTTP://[::1]:81/t/v1/reports/?key=1#x", "/t/v1/reports?key=1", "/t/v1/ended?key=1"),
    ],
)
def test_the_routes_follow_from_the_url(url, reports, ended):
    assert (Address(url).reports, Address(url).ended) == (reports, ended)


@pytest.mark.parametrize(
    "url", ["a.example", "ftp://a.example", "https://me:pw@a.example", "http://a:0", "http://é", 1]
)
def test_an_unusable_url_is_refused_at_once(url):
    with pytest.raises(ValueError, match="write https://HOST/v1/reports"):
        Address(url)


def test_a_log_handler_that_records_and_raises_harms_nothing(app, monkeypatch):
    telemetry, calls = app.enabled(), []

    class Handler(logging.Handler):
        def emit(self, record):
            calls.append(record)
            telemetry.set("no such metric", "x")
            raise RuntimeError

    monkeypatch.setattr(logging.getLogger("hushtally_client"), "handlers", [Handler()])
    telemetry.set("crashed", "yes")
    telemetry.set("crashed", "bad")
    assert (len(calls), telemetry.pending()["crashed"]["value"]) == (1, None)
