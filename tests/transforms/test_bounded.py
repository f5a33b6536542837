"""The transforms in a pipeline of the user's own."""

from collections import Counter
from dataclasses import replace

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from hushtally.errors import InputError, UsageError
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.privacy.tally import Tally
from hushtally.privacy.validation import Deadlines
from hushtally.runners.launch import new_pipeline, run_to_end
from hushtally.transforms import (
    DecodeRappor,
    DecodeTallies,
    LaplaceRelease,
    ParseReports,
    PublishResults,
    TallyReports,
    UnbiasRandomizedResponse,
)
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import answers, day, deploy, no_noise

BASIC_RAPPOR = """
[metrics.colour]
mechanism = "rappor"
values = ["red", "blue"]
f = 0
p = 0.25
q = 0.75
budget = "app"
release_epsilon = 1
"""


def test_the_chain_counts_a_repeated_batch_once_and_publishes(tmp_path):
    config = deploy(tmp_path)
    twice = answers(day(0), 1, 1, batch_id=b"a")
    no_id = answers(day(0), 0, batch_id=b"")
    batches = [twice, twice, answers(day(0), 1, batch_id=b"a"), no_id, no_id, b"\xff"]
    with new_pipeline() as pipeline:
        releases = (
            pipeline
            | beam.Create(batches)
            | ParseReports(config)
            | TallyReports(config, until="2026-01-03", allow_empty=True)
            | LaplaceRelease(config, sampler=no_noise)
        )
        releases | DecodeTallies(config) | PublishResults(config)
        cells = releases | beam.Map(lambda each: (each.window, each.cells.tolist()))
        assert_that(cells, equal_to([(day(0), [[2, 3]]), (day(1), [[0, 0]])]))
    assert len(list((tmp_path / "releases/crashed").iterdir())) == 4
    assert "unparsable_batch" in next((tmp_path / "rejected").glob("*.json")).read_text()


def test_an_empty_window_stops_the_pipeline_before_any_tally(tmp_path):
    config = deploy(tmp_path)
    pipeline = new_pipeline()
    reports = pipeline | beam.Create([answers(day(0), 1)]) | ParseReports(config)
    reports | TallyReports(config, until="2026-01-03") | beam.Map(lambda _: 1 / 0)
    with pytest.raises(InputError, match="2026-01-02"):
        run_to_end(pipeline)


def test_bounded_input_must_say_where_it_ends(tmp_path):
    config = deploy(tmp_path)
    with pytest.raises(UsageError, match="until"):
        new_pipeline() | beam.Create([b""]) | ParseReports(config) | TallyReports(config)


def test_each_decoder_takes_exact_tallies_of_its_own_mechanism(tmp_path):
    config = deploy(tmp_path, more=BASIC_RAPPOR)
    colour = config.metrics["colour"]
    colour = replace(colour, mechanism=colour.mechanism.with_tally(PLAIN))
    config = replace(config, metrics={**config.metrics, "colour": colour})
    (tmp_path / "ledger.db").unlink()
    tallies = [
        Tally("crashed", day(0), np.array([[500, 500]])),
        Tally("colour", day(0), np.array([[[50, -50, 100]]])),
    ]

    def raw_counts(result):
        return [round(row.raw_count) for row in result.estimates]

    with new_pipeline() as pipeline:
        given = pipeline | beam.Create(tallies)
        unbiased = given | UnbiasRandomizedResponse(config) | "a" >> beam.Map(raw_counts)
        decoded = given | DecodeRappor(config) | "b" >> beam.Map(raw_counts)
        assert_that(unbiased, equal_to([[500, 500]]), "response")
        assert_that(decoded, equal_to([[100, 0]]), "rappor")


def test_an_exact_tally_cannot_be_published(tmp_path):
    config = deploy(tmp_path)
    pipeline = new_pipeline()
    exact = pipeline | beam.Create([Tally("crashed", day(0), np.array([[5, 5]]))])
    exact | DecodeTallies(config) | PublishResults(config)
    with pytest.raises(UsageError, match="exact tally"):
        run_to_end(pipeline)
    assert not (tmp_path / "releases").exists()


def test_beam_metrics_count_reports_and_windows(tmp_path):
    # Not on a TestStream, whose engine keeps the metrics of a step's first bundle only.
    config, batches = deploy(tmp_path, budget="epsilon = 0.1"), Batches()
    batches.add(answers(day(0), 0, 1, 1, 9), Origin())
    batches.add(answers(day(0), 0), Origin(duplicate=True))
    batches.add(answers(day(0), 0, 0), Origin(available=day(5)))
    pipeline = new_pipeline()
    (
        pipeline
        | beam.Create([batches])
        | ParseReports(config, deadlines=Deadlines(at_close=True))
        | TallyReports(config, until="2026-01-04", allow_empty=True)
        | LaplaceRelease(config)
    )
    counters = Counter()
    for each in run_to_end(pipeline).metrics().query()["counters"]:
        counters[each.key.metric.name] += each.committed
    assert counters == {
        "reports_accepted": 3,
        "rejected_index_out_of_range": 1,
        "reports_late": 2,
        "batches_duplicate": 1,
        "windows_released": 1,
        "windows_withheld": 2,
    }


def test_bounded_input_is_not_archived_by_parsing(tmp_path):
    batches = new_pipeline() | beam.Create([b""])
    with pytest.raises(UsageError, match="ArchiveBatches"):
        batches | ParseReports(deploy(tmp_path), archive=str(tmp_path / "archive"))


def test_decoding_keeps_each_tallys_timestamp_and_window(tmp_path):
    config = deploy(tmp_path)

    def stamps(result, timestamp=beam.DoFn.TimestampParam, window=beam.DoFn.WindowParam):
        return result.noisy_total, int(timestamp), int(window.start)

    with new_pipeline() as pipeline:
        results = (
            pipeline
            | beam.Create([5, 17])
            | beam.Map(lambda n: TimestampedValue(Tally("crashed", day(0), np.array([[n, 0]])), n))
            | beam.WindowInto(FixedWindows(10))
            | DecodeTallies(config)
        )
        assert_that(results | beam.Map(stamps), equal_to([(5, 5, 0), (17, 17, 10)]))
