import json
import shlex
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from hushtally.audit.cover import audit_cover
from hushtally.audit.records import audit_records
from hushtally.base.times import DAY
from hushtally.config.cover import configured_sigma, cover_mean
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.relay.cover import draw_cover
from hushtally.simulation import Simulation
from hushtally.wire.delivery_files import envelopes_in
from hushtally.wire.envelopes import info_of, open_envelope, point_of, seal
from hushtally.wire.relay_pb2 import Crowd, GenerationTerms, Page, Part, Post, Terms
from tests.audit.test_black_box import HONEST
from tests.support.covers import CHOICE, ITEMS, NUMBER, PRIVATE_KEY, relayed_config
from tests.support.deployment import day, no_noise
from tests.support.invoking import invoke
from tests.support.relays import LocalRelay

TERMS = 'budget = "app"\nrelease_epsilon = 0.5\nlocal_epsilon = 1\n'
RELAYED = f'{TERMS}relay = "partner"\n'
ALL = (
    f"{CHOICE}[metrics.number]\n{NUMBER}{RELAYED}[metrics.items]\n{ITEMS}{RELAYED}lasting = true\n"
)


def findings(folder, *options, exit_code=0):
    command = "audit", folder / "hushtally.toml", "--format", "json", *options
    found = json.loads(invoke(*command, exit_code=exit_code).stdout)["findings"]
    return {(each["subject"], each["check"]): each["verdict"] for each in found}


@pytest.mark.slow
def test_the_relayed_mechanisms_pass(tmp_path):
    relayed_config(tmp_path, ALL, local_epsilon=1, release_epsilon=2)
    found = findings(tmp_path, "--trials", 10_000)
    for name in ("m", "number", "items"):
        assert found[name, "truth rate (client)"] == found[name, "noise scale"] == "pass"
    assert found["items", "lasting reports"] == "pass"
    assert [found["m", each] for each in ("delivery", "cover mean", "cover sigma")] == ["pass"] * 3
    assert list(tmp_path.iterdir()) == [tmp_path / "hushtally.toml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spread", "shift", "trials", "failed"),
    [(0.7, 0, 96_000, "cover sigma"), (1, -3, 10_000, "cover mean")],
)
def test_a_wrong_cover_fails(tmp_path, monkeypatch, spread, shift, trials, failed):
    def draw(cells, sigma):
        smaller = draw_cover(cells, spread * sigma) - cover_mean(spread * sigma)
        return smaller + cover_mean(sigma) + shift

    monkeypatch.setattr("hushtally.relay.crowds.draw_cover", draw)
    metric = relayed_config(tmp_path, CHOICE, release_epsilon=4).metrics["m"]
    found = {each.check: each.verdict for each in audit_cover([metric], trials, 1e-8)}
    assert (found[failed], found["delivery"]) == ("fail", "pass")


@pytest.mark.slow
def test_a_lone_devices_value_is_guessed_no_better_than_the_epsilon_allows(tmp_path):
    """Each segment has one device, which adds no local noise. The operator opens everything."""
    metric = relayed_config(tmp_path, CHOICE, release_epsilon=4).metrics["m"]
    sigma, key, held = configured_sigma(metric), PRIVATE_KEY.public_key(), np.arange(240) % 2
    named = {"metric": "m", "fingerprint": 1, "cells": 2}
    segments, info = list(map(str, range(len(held)))), info_of("m", 1, day(0))
    windows = {"start": day(0), "window": DAY, "end": day(1), "segments": segments}
    terms = GenerationTerms(
        public_key=point_of(key), envelopes_per_device=1, sigma=sigma, **named, **windows
    )
    with LocalRelay(tmp_path / "relay", day(0)) as relay:
        relay.send_terms(Terms(generations=[terms]))
        for segment, value in zip(segments, held.tolist(), strict=True):
            sealed = [seal(value, key, info)]
            part = Part(window=day(0), sigma=sigma, segment=segment, envelopes=sealed, **named)
            assert relay.post(Post(public_key=point_of(key), parts=[part]))["taken"] == ["m"]
        relay.move_to(day(1))
        delivery, pages = relay.fetch(Crowd(public_key=point_of(key), window=day(0), **named))
    lead = np.zeros(len(held), np.int64)  # of cell 1 over cell 0, which is the best guess's basis
    for page in map(Page.FromString, pages):
        for envelope, position in zip(envelopes_in(page), page.segments, strict=True):
            cell = open_envelope(envelope, PRIVATE_KEY, info)
            lead[int(delivery.covers[position].segment)] += 2 * cell - 1
    right = np.mean(np.where(lead == 0, 0.5, (lead > 0) == held))
    best = norm.cdf(1 / (2**0.5 * sigma))  # all that a changed value's rho of 1 / sigma² allows
    assert best < 0.75
    assert abs(right - best) < 5.5 * 0.5 / len(held) ** 0.5


@pytest.mark.slow
def test_a_driver_is_audited_for_relayed_and_direct_metrics(tmp_path):
    relayed_config(tmp_path, f"{ALL}[metrics.direct]\n{CHOICE}{TERMS}", local_epsilon=1)
    found = findings(tmp_path, "--client", HONEST, "--trials", 1000)
    assert {found[each, "distribution"] for each in ("m", "number", "items", "direct")} == {"pass"}


@pytest.mark.slow
@pytest.mark.parametrize("keys", [CHOICE, NUMBER, ITEMS], ids=["choice", "number", "items"])
def test_a_driver_with_too_little_noise_fails(tmp_path, keys):
    relayed_config(tmp_path, keys, local_epsilon=1.5)
    driver = [sys.executable, str(Path(__file__).with_name("faulty_driver.py")), "little_noise"]
    found = findings(tmp_path, "--client", shlex.join(driver), "--trials", 1000, exit_code=1)
    assert found["m", "truth rate (client)"] == "fail"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("outage_seconds = 0", "pass"),
        ("cover_variance = '[0.0]'", "pass"),
        ("noise_scale = 2 * noise_scale", "note"),
        ("cover_variance = '[' || (0.49 * noise_scale * noise_scale) || ']'", "fail"),
        ("cover_variance = '[]'", "fail"),
    ],
)
def test_a_recorded_cover_must_be_as_large_as_the_release_noise(tmp_path, change, verdict):
    config = relayed_config(tmp_path, CHOICE)
    Ledger.create(config)
    with Ledger(config) as ledger:
        metric = ledger.config.metrics["m"]
        tally = Simulation(metric, {"a": 1}, 0).tally(10, day(0))
        ledger.charge(
            [draft(metric, replace(tally, window=day(e)), 0, no_noise) for e in (0, 1)], 0
        )
    with closing(sqlite3.connect(config.ledger)) as database, database:
        database.execute(f"UPDATE releases SET {change} WHERE window_start = {day(1)}")
    assert {e.check: e.verdict for e in audit_records(config, None)}["recorded covers"] == verdict
