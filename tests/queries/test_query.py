"""`query`: stored results, roll-ups and other candidates."""

import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pytest

from hushtally.base.times import parse_span, parse_time
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.rappor import Rappor
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.queries.rollup import rolled_up, spans_of
from hushtally.results.decode import decode, decode_cells
from hushtally.results.model import Result
from hushtally.results.publishing import publish
from tests.support.deployment import ROOT, deploy, no_noise, write_config
from tests.support.docs import VECTORS
from tests.support.drafts import charge
from tests.support.invoking import invoke

VALUES = [f"v{number}" for number in range(20)]
BLOOM = f"bits = 32\nhashes = 2\ncohorts = 4\ncandidates = {VALUES}"
BASIC = f"values = {VALUES}"


def home(keys, epsilon=1):
    return f"""[metrics.home]
    mechanism = "rappor"
    f = 0.5
    p = 0.25
    q = 0.75
    budget = "app"
    release_epsilon = {epsilon}
    {keys}"""


def query(folder, *options, metric="crashed", exit_code=0):
    path = folder / "hushtally.toml"
    return invoke("query", path, "--metric", metric, *options, exit_code=exit_code)


def documents(folder, *options, metric="crashed"):
    return json.loads(query(folder, *options, "--format", "json", metric=metric).stdout)


def gaps(document):
    return [
        (gap["start"][:10], gap["end"][:10], gap["windows"], gap["reason"])
        for gap in document["rollup"]["missing"]
    ]


def draft_of(metric, number, values, held, coins, sampler=no_noise):
    cells = np.zeros(metric.shape, np.int64)
    metric.mechanism.tally(metric.mechanism.encode(values, held, coins), cells[0])
    window = metric.windows.start + number * metric.windows.length
    return draft(metric, Tally("home", window, cells), sampler=sampler)


@pytest.fixture
def homepages(tmp_path):
    """Two published days, in which 40% of the clients hold a value that is not listed."""
    config = deploy(tmp_path, budget="epsilon = 100", more=home(BLOOM, 10))
    coins = SimulatedCoins(np.random.default_rng(1))
    held = np.repeat([0, 1], [12_000, 8_000])
    with Ledger(config) as ledger:
        for number in (0, 1):
            offer = draft_of(config.metrics["home"], number, ["v0", "new"], held, coins)
            [release] = ledger.charge([offer], 1.0)
            publish(ledger, [decode(config.metrics["home"], release)])
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfv0\r\n\r\nnew\r\n")
    return tmp_path


@pytest.mark.parametrize(
    ("start", "window", "span", "first"),
    [
        ("2026-01-01T06:00", "1h", "1d", "2026-01-01"),
        ("2026-01-01T07:00", "1h", "6h", "2026-01-01T06:00"),
        ("2026-01-01T06:00", "1h", "30d", "2026-01-01"),
        ("2026-01-01T06:00", "1h", "5h", "2026-01-01T06:00"),
        ("2026-01-01T06:30", "1h", "1d", "2026-01-01T06:30"),
        ("2026-01-01", "1d", "1w", "2025-12-29"),
        ("2026-01-01", "1d", "2w", "2025-12-29"),
        ("2026-01-01T08:00", "1d", "1w", "2026-01-01T08:00"),
        ("2026-01-01", "1w", "2w", "2026-01-01"),
        ("1970-01-01", "1d", "1w", "1970-01-01"),
    ],
)
def test_where_spans_start(start, window, span, first):
    windows = Windows(start=parse_time(start), length=parse_span(window), lateness=0)
    assert spans_of(windows, parse_span(span)).containing(windows.start) == parse_time(first)


@pytest.mark.parametrize("span", ["0s", "12h", "36h"])
def test_a_span_is_a_whole_number_of_windows(tmp_path, span):
    deploy(tmp_path)
    assert "whole number" in query(tmp_path, "--rollup", span, exit_code=2).stderr


def test_a_rollup_sums_the_highest_revisions_without_overflow(tmp_path):
    with Ledger(deploy(tmp_path)) as ledger:
        for number in range(4, 11):
            assert charge(ledger, number, fill=100).cells.dtype == np.int8
        charge(ledger, 5, fill=120, revision=1, epsilon="0.5")
    [week] = documents(tmp_path, "--rollup", "1w")
    assert week["window_start"] == "2026-01-05T00:00:00Z"
    assert week["window_end"] == "2026-01-12T00:00:00Z"
    assert (week["noisy_total"], week["revision"]) == (2 * 720, 1)
    assert week["rollup"] == {
        "windows_summed": 7,
        "windows_in_span": 7,
        "missing": [],
        "changes": [],
    }
    summed = {"release_epsilon": 1.1, "max_reports_per_client": 7, "sensitivity": 7}
    assert summed.items() <= week["guarantee"].items()
    assert query(tmp_path, "--rollup", "1w").stderr == ""


def test_a_rollup_names_the_windows_it_lacks(tmp_path):
    with Ledger(deploy(tmp_path, more="end = 2026-01-18T00:00:00Z")) as ledger:
        for number in (0, 1, 2, 3, 4, 7, 11, 15):
            charge(ledger, number, fill=10)
        for number, revision in ((5, 0), (6, 0), (7, 1)):
            charge(ledger, number, revision=revision, epsilon=50)
    options = ("--rollup", "1w", "--from", "2026-01-01T12:00", "--to", "2026-01-16T12:00")
    weeks = documents(tmp_path, *options)
    assert [week["noisy_total"] for week in weeks] == [60, 40, 20]
    assert list(map(gaps, weeks)) == [
        [
            ("2025-12-29", "2026-01-01", 3, "outside_metric"),
            ("2026-01-01", "2026-01-02", 1, "outside_range"),
        ],
        [
            ("2026-01-06", "2026-01-08", 2, "withheld"),
            ("2026-01-09", "2026-01-12", 3, "not_released"),
        ],
        [
            ("2026-01-13", "2026-01-16", 3, "not_released"),
            ("2026-01-16", "2026-01-18", 2, "outside_range"),
            ("2026-01-18", "2026-01-19", 1, "outside_metric"),
        ],
    ]
    messages = query(tmp_path, *options).stderr.splitlines()
    assert len(messages) == 7
    assert messages[2] == (
        "crashed 2026-01-05T00:00:00Z lacks 2 of its 7 windows, from 2026-01-06T00:00:00Z to "
        "2026-01-08T00:00:00Z: withheld for lack of budget"
    )
    empty = query(tmp_path, "--rollup", "1w", "--from", "2026-01-06", "--to", "2026-01-08")
    assert empty.stderr.count("was withheld") == 2
    assert "no window" in empty.stderr


def test_each_segment_carries_the_noise_of_its_own_windows(tmp_path):
    keys = BASIC + "\nmax_reports_per_client = 2\nsegments = "
    with Ledger(deploy(tmp_path, more=home(keys + '["a"]', 1))) as ledger:
        first = charge(ledger, 0, fill=100, metric="home")
    config = RecordedConfig.assumed(
        load_config(write_config(tmp_path, more=home(keys + '["a", "b"]', 4)))
    )
    with Ledger(config) as ledger:
        ledger.enroll()
        second = charge(ledger, 1, fill=90, metric="home")
        [result] = rolled_up(ledger, config.metrics["home"], parse_span("2d"))
    wide, narrow = (ReleaseNoise(each.noise_scale).variance for each in (first, second))
    noises = [TallyNoise(wide + narrow, wide, 4), TallyNoise(narrow, narrow, 2)]
    cells = np.stack([np.full((1, 21), 190), np.full((1, 21), 90)])
    expected = decode_cells(result, config.metrics["home"].mechanism, cells, ("a", "b"), noises)
    assert result.estimates == expected.estimates
    assert result.guarantee.release_epsilon == Decimal(5)


def test_other_candidates_cost_nothing_and_change_nothing(homepages):
    def dump():
        with closing(sqlite3.connect(homepages / "ledger.db")) as database:
            return list(database.iterdump())

    before = dump()
    listed = ("--candidates", homepages / "list.txt")
    days = documents(homepages, *listed, metric="home")
    weeks = documents(homepages, *listed, "--rollup", "1w", metric="home")
    assert [each["noisy_total"] for each in days + weeks] == [20_000, 20_000, 40_000]
    for result in days + weeks:
        shares = {row["value"]: row["share"] for row in result["estimates"]}
        assert shares == pytest.approx({"v0": 0.6, "new": 0.4}, abs=0.05)
    assert dump() == before


def test_a_plain_query_gives_what_was_published(homepages):
    keys = BLOOM + '\ndecoder = "least_squares"'
    write_config(homepages, budget="epsilon = 100", more=home(keys, 10))
    files = sorted((homepages / "releases/home").glob("*.json"))
    published = [json.loads(path.read_text()) for path in files]
    assert documents(homepages, metric="home") == published
    assert "rollup" not in published[0]
    again = documents(homepages, "--rollup", "1d", metric="home")
    assert again[0]["estimates"] != published[0]["estimates"]


def test_the_table_shows_the_unlisted_share(homepages):
    unlisted = documents(homepages, metric="home")[-1]["unlisted"]
    last_line = query(homepages, metric="home").stdout.splitlines()[-1]
    assert unlisted["low"] < unlisted["share"] < unlisted["high"]
    shares = [f"{unlisted[key]:.2%}" for key in ("share", "low", "high")]
    assert re.findall(r"\d+\.\d+%", last_line) == shares
    with Ledger(load_config(homepages / "hushtally.toml")) as ledger:
        charge(ledger, 0)
    assert "unlisted" not in query(homepages).stdout


@pytest.mark.parametrize("metric", ["crashed", "home"])
def test_fixed_values_refuse_candidates(tmp_path, metric):
    deploy(tmp_path, more=home(BASIC))
    refusal = query(tmp_path, "--candidates", "list.txt", metric=metric, exit_code=2)
    assert "has no `candidates`" in refusal.stderr


def test_an_unreadable_list_is_named(homepages):
    refusal = query(homepages, "--candidates", "absent.txt", metric="home", exit_code=2)
    assert "cannot read absent.txt" in refusal.stderr


@pytest.mark.parametrize(
    ("keys", "needs_repeats"),
    [
        # With equations to spare, the fit sees the extra noise for itself and widens its errors.
        pytest.param(BLOOM, False, id="bloom"),
        pytest.param(
            BLOOM.replace("32", "8").replace("cohorts = 4", "cohorts = 3"), True, id="crowded"
        ),
        pytest.param(BASIC, True, id="basic"),
    ],
)
@pytest.mark.slow
def test_intervals_cover_when_the_same_clients_report_every_hour(tmp_path, keys, needs_repeats):
    trials, hours = 40, 6
    generator = np.random.default_rng(5)
    config = deploy(tmp_path, budget="epsilon = 10000", more=home(keys + '\nwindow = "1h"', 8))
    metric = config.metrics["home"]
    clients = np.arange(20) * 8
    held = np.repeat(np.arange(20), clients)

    def laplace(cells, scale):
        draws = generator.geometric(-np.expm1(-1 / scale), (2, *cells.shape))
        return cells + draws[0] - draws[1]

    def coverage(results):
        rows = [pair for each in results for pair in zip(each.estimates, clients, strict=True)]
        assert len(rows) == trials * len(VALUES)
        return np.mean([row.low <= hours * count <= row.high for row, count in rows])

    header = Result(metric="home", mechanism="rappor", window_start="", window_end="")
    forgetful = []
    with Ledger(config) as ledger:
        for trial in range(trials):
            offers = []
            for number in range(trial * hours, (trial + 1) * hours):
                coins = SimulatedCoins(generator, memory=np.random.default_rng([7, trial]))
                offers.append(draft_of(metric, number, VALUES, held, coins, laplace))
            ledger.charge(offers, 1.0)
            cells = np.sum([offer.cells for offer in offers], axis=0, dtype=np.int64)
            draw = ReleaseNoise(offers[0].noise_scale).variance
            forgetful.append(
                decode_cells(header, metric.mechanism, cells, (), [TallyNoise(hours * draw, draw)])
            )
        spans = list(rolled_up(ledger, metric, hours * 3600))
    print(f"coverage {coverage(spans):.1%}, and {coverage(forgetful):.1%} without repeats")
    assert coverage(spans) >= 0.93
    assert coverage(forgetful) < (0.93 if needs_repeats else coverage(spans))


def test_the_documented_hash_vectors():
    row = r"^\| `(\w+)` \|.*\| (\d+) \| (\d+), (\d+) \|$"
    vectors = re.findall(row, (ROOT / VECTORS).read_text(), re.M)
    assert {vector[0] for vector in vectors} == {"python", "cpp", "java"}
    for name, bits, *expected in vectors:
        rappor = Rappor(f=0.5, p=0.25, q=0.75, bits=int(bits), hashes=2, cohorts=4, hash=name)
        assert rappor.bloom_bits(["example.com"], [3]).tolist() == [list(map(int, expected))]
