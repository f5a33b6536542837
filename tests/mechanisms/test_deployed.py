"""The hashed and counter mechanisms, from a configuration file to what is published."""

import csv
import io

import pytest

from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.ingest.screening import screen
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.planning.forecast import noise_warning
from hushtally.privacy.ledger import Ledger
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.mechanisms.contract import config_of, metric_of
from tests.support.deployment import START, deploy, write_config
from tests.support.devices import report_of
from tests.support.invoking import invoke

METRIC = '[metrics.m]\nbudget = "app"\nrelease_epsilon = 1\nlocal_epsilon = 2\n'
LISTED = 'candidates = "list.txt"\n'
SKETCHES = ["count_mean_sketch", "hadamard_sketch"]


def sketch(name, tally="open"):
    return f'{METRIC}{LISTED}mechanism = "{name}"\nrows = 64\ncolumns = 64\ntally = "{tally}"'


@pytest.mark.parametrize(
    ("indexes", "rejected"),
    [
        ([3, 31], {}),
        ([31, 3], {}),
        ([3, 3], {"repeated_indexes": 1}),
        ([3, 32], {"index_out_of_range": 1}),
        ([3], {"wrong_index_count": 1}),
    ],
)
def test_indexes_must_be_distinct_buckets(indexes, rejected):
    config = config_of(metric_of(DBitFlip(local_epsilon=1, buckets=32, d=2)))
    report, batches = Report(metric="m", time=START, bits=b"\1", indexes=indexes), Batches()
    batches.add(ReportBatch(reports=[report], received=START).SerializeToString(), Origin())
    screened = screen(config, batches)
    assert dict(screened.read_counts.rejected) == rejected
    assert len(screened.accepted) == (not rejected)


@pytest.mark.parametrize(
    "mechanism",
    [
        OneBitMean(local_epsilon=1, maximum=100, steps=4),
        DBitFlip(local_epsilon=1, buckets=32, d=4, maximum=100),
    ],
    ids=lambda mechanism: mechanism.name,
)
def test_a_devices_secret_fixes_its_remembered_noise(mechanism):
    config, sent = config_of(metric_of(mechanism)), set()
    for number in range(40):
        secret = bytes([number]) * 32
        first, _, *later = (
            report_of(config, "m", value, secret=secret, now=0) for value in (45, 99, 45, 45, 45)
        )
        assert later == [first] * 3
        sent.add(first.SerializeToString())
    assert len(sent) > 1


def test_output_flipping_is_fresh_on_a_remembered_bit():
    config = config_of(metric_of(OneBitMean(local_epsilon=1, maximum=100, gamma=0.2)))
    ones = sum(report_of(config, "m", 45, secret=bytes(32)).bits[0] for _ in range(1000))
    assert min(ones, 1000 - ones) == pytest.approx(200, abs=70)


@pytest.mark.parametrize("name", SKETCHES)
@pytest.mark.parametrize("tally", ["open", "least_noise"])
def test_only_a_tally_of_candidates_is_tied_to_its_list(tmp_path, name, tally):
    (tmp_path / "list.txt").write_text("a\nb\n")
    deploy(tmp_path, more=sketch(name, tally))
    (tmp_path / "list.txt").write_text("a\nc\n")
    changed = load_config(tmp_path / "hushtally.toml")
    if tally == "least_noise":
        with pytest.raises(ConfigError, match=r"metrics\.m\.candidates: changed"):
            Ledger(changed)
    else:
        with Ledger(changed) as ledger:
            assert ledger.config.metric("m").mechanism.candidates == ("a", "c")


@pytest.mark.parametrize(
    "more",
    [*map(sketch, SKETCHES), f'{METRIC}{LISTED}mechanism = "local_hashing"'],
    ids=[*SKETCHES, "local_hashing"],
)
def test_a_client_without_the_list_has_the_servers_fingerprint(tmp_path, more):
    path = write_config(tmp_path, more=more)
    report = report_of(load_config(path, candidates=False), "m", "a")
    (tmp_path / "list.txt").write_text("".join(f"{number}\n" for number in range(500)))
    assert report.fingerprint == load_config(path).metric("m").mechanism.fingerprint


def test_a_mean_with_segments_is_published_and_queried(tmp_path):
    more = f'{METRIC}mechanism = "one_bit_mean"\nmaximum = 360\nsegments = ["phone", "desk"]'
    path, population, inbox = write_config(tmp_path, more=more), tmp_path / "p.csv", tmp_path / "in"
    truth = {"": 165, "phone": 60, "desk": 270}
    inbox.mkdir()
    invoke("init", path)
    for seed, (segment, day) in enumerate((s, d) for s in ("phone", "desk") for d in (5, 6)):
        population.write_text(f"value,count\n{truth[segment]},1\n")
        where = "--at", f"2026-01-0{day}", "--out", inbox / f"{seed}.pb", "--segment", segment
        invoke(
            "simulate",
            path,
            "--metric",
            "m",
            "--population",
            population,
            "--clients",
            5000,
            "--seed",
            seed,
            *where,
        )
    invoke("run", path, inbox, "--from", "2026-01-05", "--to", "2026-01-07", "--allow-empty")

    def rows_of(text):
        return list(csv.DictReader(io.StringIO(text)))

    query = "query", path, "--metric", "m"
    published = rows_of((tmp_path / "releases/m/20260105T000000Z.csv").read_text())
    assert rows_of(invoke(*query, "--format", "csv").stdout)[:3] == published
    week = rows_of(invoke(*query, "--format", "csv", "--rollup", "1w").stdout)
    for rows, reports in ((published, 10_000), (week, 20_000)):
        assert [row["segment"] for row in rows] == list(truth)
        assert int(rows[0]["reports"]) == pytest.approx(reports, abs=40)
        for row in rows:
            assert float(row["mean"]) == pytest.approx(truth[row["segment"]], abs=12)
            assert (
                float(row["low"]) < float(row["mean"]) < float(row["high"]) < float(row["low"]) + 15
            )
    assert "raw_mean" in week[0]
    assert "95% interval" in invoke(*query).stdout


@pytest.mark.parametrize(
    ("kind", "epsilon", "columns", "rows", "listed", "cap"),
    [
        (CountMeanSketch, 4, 1024, 65_536, 2600, 1),
        (CountMeanSketch, 8, 1024, 65_536, 2600, 2),
        (HadamardSketch, 4, 32_768, 1024, 250_000, 1),
    ],
    ids=["emoji", "autoplay", "domains"],
)
@pytest.mark.slow
def test_the_warning_fires_at_apples_sizes(kind, epsilon, columns, rows, listed, cap):
    candidates = tuple(map(str, range(listed)))
    mechanism = kind(local_epsilon=epsilon, columns=columns, rows=rows, candidates=candidates)
    mechanism = mechanism.with_tally(TallyKind(LIST) if kind is CountMeanSketch else PLAIN)
    assert "swamps the signal" in noise_warning(
        metric_of(mechanism, max_reports_per_client=cap), 1_000_000
    )


@pytest.mark.parametrize("kind", [CountMeanSketch, HadamardSketch])
def test_a_sketch_needs_enough_rows_for_an_interval(kind):
    with pytest.raises(ConfigError, match="rows"):
        kind(local_epsilon=4, columns=64, rows=4)
