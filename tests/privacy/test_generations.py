"""Generations and segments that change, from the configuration to the stored tally."""

import math
import re
import shutil
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from hushtally import load_config
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.merging import merge
from hushtally.config.accounting import UNITS_PER_RHO
from hushtally.config.history import RecordedConfig
from hushtally.errors import ConfigError, LedgerError
from hushtally.ingest.screening import screen
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.transforms import (
    LaplaceRelease,
    ParseReports,
    ReadBatches,
    TallyReports,
    new_pipeline,
)
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.batch_site import Site
from tests.support.deployment import ROOT, day, write_config
from tests.support.devices import batch_of, device
from tests.support.released_formats import upgraded_copy

EARLIER = """
[[metrics.crashed.earlier]]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
"""
OLD = 3049017788  # the fingerprint of that table


def configure(site, more="", *, is_new=True, **parts):
    path = write_config(site.folder, more=more, **parts)
    if is_new:
        path.write_text(path.read_text().replace("randomized_response", "unary_encoding", 1))
    site.config = RecordedConfig.assumed(load_config(path))
    return site.config


def reports(number, *specs):
    return batch_of(Report(metric="crashed", time=day(number), **each) for each in specs)


def stored(site, number, revision=0):
    with Ledger(site.config) as ledger:
        return ledger.release(("crashed", day(number), revision))


def test_each_generation_has_its_own_part_of_one_release(tmp_path):
    site = Site(tmp_path)
    new = configure(site, EARLIER + "end = 2026-01-02").metrics["crashed"].mechanism.fingerprint
    for number in range(2):
        old_apps = [{"index": 1}, {"index": 1, "fingerprint": OLD}]
        others = [{"bits": b"\1", "fingerprint": new}, {"bits": b"\1"}, {"fingerprint": 7}]
        site.deliver(f"{number}.pb", reports(number, *old_apps, *others))
    rejected = site.run(2).read_counts.rejected
    assert rejected == {"wrong_fingerprint": 2, "wrong_length": 1, "generation_ended": 3}
    parts = [
        (e.fingerprint, e.noise_scale, e.cells.tolist()) for e in stored(site, 0).by_generation()
    ]
    assert parts == [(new, 20, [[[1, 0, 1]]]), (OLD, 10, [[0, 2]])]
    assert stored(site, 1).cells.tolist() == [[[1, 0, 1]]]
    assert site.spent() == 0.2

    configure(site)  # the table has ended, so it may go
    site.run(1, since=day(0), revision=1)
    assert stored(site, 0, revision=1).cells.tolist() == stored(site, 0).cells.tolist()


@pytest.mark.parametrize("budget", ["epsilon = 10", "epsilon = 10\ndelta = 1e-6"])
def test_a_cap_that_is_spread_over_generations_costs_no_more_than_the_charge(tmp_path, budget):
    site = Site(tmp_path, budget=budget, more="max_reports_per_client = 3")
    metric = configure(site, f"max_reports_per_client = 3{EARLIER}", budget=budget).metrics[
        "crashed"
    ]
    offer = draft(metric, Tally("crashed", day(0), np.zeros(metric.shape, np.int64)))
    charge = Fraction(offer.rho, UNITS_PER_RHO) if offer.rho else Fraction(offer.epsilon)
    for sent in ((3, 0), (2, 1), (1, 2), (0, 3)):
        costs = (
            part.noise.cost(count * each.sensitivity, count**2 * each.squared_sensitivity)
            for part, each, count in zip(
                offer.by_generation(), metric.mechanisms, sent, strict=True
            )
        )
        assert sum(costs) <= charge
    current, earlier = offer.parts
    too_little = earlier._replace(noise_scale=math.nextafter(earlier.noise_scale, 0) * (1 - 1e-15))
    with Ledger(site.config) as ledger:
        ledger.enroll()
        with pytest.raises(LedgerError, match="too little"):
            ledger.charge([replace(offer, parts=(current, too_little))], 0)
        with pytest.raises(LedgerError, match="shape"):
            ledger.charge([replace(offer, parts=())], 0)


def pasted(path):
    """Follows the advice of the error."""
    with pytest.raises(ConfigError, match="changed from") as refusal:
        Ledger(load_config(path))
    (table,) = re.findall(r"\[\[metrics.*?\n\n", str(refusal.value), re.S)
    path.write_text(f"{path.read_text()}\n{table}")
    with Ledger(load_config(path)) as ledger:
        ledger.enroll()
        return ledger.config


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/mechanisms/*.toml")), ids=str)
def test_an_edit_in_place_prints_a_table_that_can_be_pasted(tmp_path, example):
    path = shutil.copytree(example.parent, tmp_path / "project") / example.name
    Ledger.create(before := load_config(path))
    path.write_text(re.sub(r"(?m)^(local_epsilon|f) = .*", r"\1 = 0.75", path.read_text()))
    ((old,), (new,)) = before.metrics.values(), pasted(path).metrics.values()
    assert list(new.generations)[1:] == [old.mechanism.fingerprint] == [new.first_fingerprint]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"ant", "bee", "cat"', '"ant", "bee", "cat", "dog", "eel"'),
        ('"ant", "bee", "cat"', '"ant", "ape", "bee", "cat"'),
        ("cohorts = 16\nlocal_epsilon = 2", "cohorts = 32\nlocal_epsilon = 2"),
        ("bits = 16", "bits = 32"),
        ("columns = 16\nrows = 16\nlocal", "columns = 32\nrows = 16\nlocal"),
    ],
)
def test_that_works_for_a_ledger_of_the_first_release_too(tmp_path, old, new):
    project = upgraded_copy("v1/every_mechanism", tmp_path / "project")
    path = project / "hushtally.toml"
    path.write_text(path.read_text().replace(old, new, 1))
    assert sum(len(metric.earlier) for metric in pasted(path).metrics.values()) == 1


def test_a_generation_cannot_be_altered_repeated_or_dropped_before_it_has_ended(tmp_path):
    site = Site(tmp_path)
    Ledger(configure(site, EARLIER)).enroll()
    with pytest.raises(ConfigError, match=r"local_epsilon: changed from 2\.0 to 3\.0"):
        Ledger(configure(site, EARLIER.replace("= 2", "= 3")))
    with pytest.raises(ConfigError, match="lacks a generation that has not ended"):
        Ledger(configure(site))
    with pytest.raises(ConfigError, match="same fingerprint"):
        configure(site, EARLIER + EARLIER.replace("= 2", "= 2.0000001"))
    with pytest.raises(ConfigError, match=r"earlier\[1\]\.segments: is the metric's own"):
        configure(site, EARLIER + 'segments = ["a"]')
    mean = '[[metrics.crashed.earlier]]\nmechanism = "one_bit_mean"\nmaximum = 1\nlocal_epsilon = 1'
    with pytest.raises(ConfigError, match="cannot be added up"):
        configure(site, mean)


def test_an_added_segment_applies_at_once_and_a_dropped_one_from_the_next_window(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(time, "time", lambda: day(1) + 10)
    site = Site(tmp_path, more='segments = ["1.4", "1.5"]')
    configure(site, 'segments = ["1.5", "1.6", "other"]\nother_segment = "other"', is_new=False)
    collector = LiveConfig(site.config_path, validates=True).current
    Ledger(site.config).enroll()
    monkeypatch.setattr(time, "time", lambda: day(4))
    for number in range(3):
        sent = [{"segment": each} for each in ("1.4", "1.6", "1.7", "")]
        site.deliver(f"{number}.pb", batch := reports(number, *sent))
        (batches := Batches()).add(batch, Origin())
        assert not screen(collector, batches).rejections
    site.run(3)
    counts = [
        dict(zip(e.segments, e.cells[:, 0].tolist(), strict=True))
        for e in (stored(site, n) for n in range(3))
    ]
    assert counts[0] == counts[1] == {"1.5": 0, "1.6": 1, "other": 2, "1.4": 1}
    assert counts[2] == {"1.5": 0, "1.6": 1, "other": 3}


def test_an_upgrade_in_mid_window_does_not_report_twice(tmp_path, server):
    def flush(config, now):
        telemetry = device(config, server.url, tmp_path / "device", clock=lambda: now)
        telemetry.set("crashed", "yes")
        return telemetry.flush()

    site = Site(tmp_path)
    assert flush(site.config, day(0)) == 1
    upgraded = configure(site, EARLIER)
    assert [flush(upgraded, day(0) + 1), flush(upgraded, day(1))] == [0, 1]


def test_an_end_in_the_past_leaves_released_windows_their_generation(tmp_path):
    site = Site(tmp_path, days=3)
    site.run(2)
    configure(site, EARLIER + "end = 2026-01-01")
    site.run(3, allow_empty=True)
    site.run(3, since=day(0), revision=1, allow_empty=True)
    assert [len(stored(site, n, revision=1).by_generation()) for n in range(3)] == [2, 2, 1]


def test_a_tables_fields_cannot_swap_their_names(tmp_path):
    table = '[metrics.t]\nmechanism = "subset_selection"\nlocal_epsilon = 1\nbudget = "app"\n'
    table += 'release_epsilon = 1\nfields.{} = ["y", "n"]\nfields.{} = ["y", "n"]'
    Site(tmp_path, more=table.format("crashed", "paid"))
    with pytest.raises(ConfigError, match=r"metrics\.t\.fields: changed"):
        Ledger(load_config(write_config(tmp_path, more=table.format("paid", "crashed"))))


@pytest.mark.parametrize(
    "after",
    [
        f'segments = ["a"]\nother_segment = "a"{EARLIER}end = 2026-01-01',
        f'segments = ["a"]{EARLIER}',
    ],
)
def test_a_job_with_outdated_settings_stops_before_it_charges(tmp_path, after):
    site = Site(tmp_path, more='segments = ["a"]')
    with Ledger(configure(site, f'segments = ["a"]{EARLIER}end = 2026-01-01')) as ledger:
        ledger.enroll()
        job, metric = ledger.config, ledger.config.metrics["crashed"]
    offer = draft(metric, Tally("crashed", day(0), np.zeros(metric.at(day(0)).shape, np.int64)))
    Ledger(configure(site, after)).enroll()
    with Ledger(job) as worker, pytest.raises(LedgerError, match="restart the job"):
        worker.charge([offer], 0)


@pytest.mark.parametrize("more", ["", EARLIER.replace("= 2", "= 3") + "end = 2031-01-01"])
def test_nobody_guesses_what_fingerprint_0_means_while_the_ledger_is_out_of_reach(tmp_path, more):
    site = Site(tmp_path, days=1)
    Ledger(configure(site, EARLIER + "end = 2030-01-01")).enroll()
    config, ledger = configure(site, more), Path(site.config.ledger)
    away = ledger.rename(tmp_path / "away")
    collector, parse = LiveConfig(site.config_path, validates=True), ParseReports(config)
    payload = reports(0, {"index": 1} if more else {"bits": b"\1"})
    (kept,) = merge(collector.current, [payload], "name", (day(0), day(0)), [])
    assert [each.fingerprint for each in ReportBatch.FromString(kept).reports] == [0]
    away.rename(ledger)
    assert collector.reload().metrics["crashed"].first_fingerprint == OLD
    tallies = (
        new_pipeline()
        | ReadBatches([site.incoming])
        | parse
        | TallyReports(config, until="2026-01-02")
    )
    with pytest.raises(LedgerError, match="build it again"):
        tallies | LaplaceRelease(config)


def test_a_replaced_other_segment_stays_in_the_windows_that_had_begun(tmp_path):
    site = Site(tmp_path, more='segments = ["1", "other"]\nother_segment = "other"')
    with Ledger(
        configure(site, 'segments = ["1", "2"]\nother_segment = "2"', is_new=False)
    ) as ledger:
        metric = ledger.config.metrics["crashed"]
    assert [metric.at(each).other_segment for each in (day(0), day(99_999))] == ["other", "2"]


def test_a_tally_that_was_chosen_without_the_ledger_is_not_released_as_another_kind(tmp_path):
    words = (
        '[metrics.words]\nmechanism = "local_hashing"\nlocal_epsilon = 2\n'
        'candidates = ["a", "b"]\nrelease_epsilon = 1\n'
    )
    site = Site(tmp_path, days=1, more=words + 'tally = "least_noise"')
    config, ledger = load_config(write_config(tmp_path, more=words)), Path(site.config.ledger)
    away = ledger.rename(tmp_path / "away")
    tally = TallyReports(config, until="2026-01-02")
    away.rename(ledger)
    tallies = new_pipeline() | ReadBatches([site.incoming]) | ParseReports(config) | tally
    with pytest.raises(LedgerError, match="tally of words could not be read"):
        tallies | LaplaceRelease(config)


@pytest.mark.parametrize(
    ("key", "old", "new"), [("lasting", "false", "true"), ("one_in", "1", "7")]
)
def test_lasting_and_one_in_belong_to_a_generation(tmp_path, key, old, new):
    site = Site(tmp_path, days=2)
    site.run(1)
    at_default = configure(site, f"{key} = {old}", is_new=False).metric("crashed")
    assert at_default.mechanism.fingerprint == OLD
    tables = ""
    steps = [(f"{key} = {new}", f"{key}: changed from {old} to {new} "), ("one_in = 3", " to 3 ")]
    for number, (now, said) in enumerate(steps, 2):
        with pytest.raises(ConfigError, match=said) as error:
            Ledger(configure(site, now + tables, is_new=False))
        tables += "\n" + str(error.value).split("\n\n")[1]
        with Ledger(configure(site, now + tables, is_new=False)) as ledger:
            ledger.enroll()
            assert len(ledger.config.metric("crashed").generations) == number
    assert tables.count(key) == tables.count(f"{key} = {new}") == 1
