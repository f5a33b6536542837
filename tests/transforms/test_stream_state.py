"""What a stream keeps in state: whether another job can go on from it, and how large it is."""

import pickle
import time

import numpy as np
import pytest

from hushtally.base.times import LATEST, format_time
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.errors import UsageError
from hushtally.ingest.screening import screen
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.tally import PartialTally, Reports, Tallier, add_up, merged
from hushtally.transforms import LaplaceRelease, ParseReports, TallyReports
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import answers, day, deploy, no_noise, write_config
from tests.support.stateful import Job, Value
from tests.support.streams import close, released

LIMIT = 16_000_000
CURE = "start it again without the savepoint or --update"
OTHER = """[metrics.other]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 0.1
start = 2026-01-01T00:00:00Z
"""


class Stream:
    """Batches in, and releases in a real ledger out, through the public transforms."""

    def __init__(self, folder):
        self.path, self.job = write_config(folder, more='segments = ["a", "b"]'), None
        Ledger.create(load_config(self.path))
        self.carry_into()
        self.job.start()

    def carry_into(self, edit=lambda text: text, since=0, until=None):
        """A new job goes on from the state, with an edited configuration or another range."""
        self.path.write_text(edit(self.path.read_text()))
        self.config = config = RecordedConfig.assumed(load_config(self.path))

        def build(batches):
            tally = TallyReports(config, since=format_time(day(since)), until=until)
            return batches | ParseReports(config) | tally | LaplaceRelease(config, sampler=no_noise)

        self.job = Job(build, after=self.job)

    def answer(self, number, *indexes, metric="crashed"):
        batch = ReportBatch.FromString(answers(day(number), *indexes, metric=metric))
        for report in batch.reports:
            report.segment = "a" if metric == "crashed" else ""
        self.job.send(batch.SerializeToString(), day(number))

    def steps(self, *words):
        names = [name for name in self.job.stateful_steps if {*words} & {*name.split("/")}]
        assert len(names) == len(words)
        return names

    @property
    def charged(self):
        return [((e - day(0)) // 86400, cells) for e, cells in released(self.config).items()]


@pytest.fixture
def stream(tmp_path):
    return Stream(tmp_path)


def replacing(old, new):
    return lambda text: text.replace(old, new, 1)


@pytest.mark.parametrize("in_flight", [False, True])
@pytest.mark.parametrize("since", range(6))
def test_a_later_range_gets_each_window_whole_and_once(stream, since, in_flight):
    for number in range(5):
        stream.answer(number, *[1] * (number + 1))
    stream.job.advance(close(1))
    if in_flight:
        stream.job.advance(close(2), only=stream.steps("Shards", "Witness"))
    stream.carry_into(replacing("release_epsilon = 0.1", "release_epsilon = 0.2"), since)
    for number in (3, 4, 5):
        stream.answer(number, 0)
    for number in range(2, 7):
        stream.job.advance(close(number))
    cells = [[0, 1], [0, 2], [0, 3], [1, 4], [1, 5], [1, 0], [0, 0]]
    assert stream.charged == [(n, cells[n]) for n in range(7) if n < 2 or n >= since]
    assert [each.window for each, _ in stream.job.outputs] == [day(n) for n, _ in stream.charged]
    assert not any(cell.pickles for place, cell in stream.job.cells.items() if "held" in place)


def test_a_range_that_starts_before_the_earlier_jobs_is_refused(stream):
    stream.carry_into(since=3)
    stream.job.advance(close(3))
    stream.carry_into(since=2)
    with pytest.raises(UsageError, match=f"counted nothing before 2026-01-04.*{CURE}"):
        stream.job.advance(close(4))


def test_a_window_whose_report_was_passed_over_is_not_taken_up_again(stream):
    stream.carry_into(since=3)
    stream.answer(2, 1)
    stream.carry_into(since=2)
    with pytest.raises(UsageError, match="counted nothing before 2026-01-04"):
        stream.job.advance(close(2))


EARLIER = """[[metrics.crashed.earlier]]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
"""
EDITS = {
    "added": lambda text: text + OTHER,
    "removed": lambda text: text.partition("[metrics.crashed]")[0] + OTHER,
    "segments": replacing('["a", "b"]', '["b", "a"]'),
    "generation": lambda text: text.replace("local_epsilon = 2", "local_epsilon = 1") + EARLIER,
    "lateness": replacing('"6h"', '"2h"'),
    "end": lambda text: text + "end = 2026-01-02T00:00:00Z",
}


@pytest.mark.parametrize("starts_again", [False, True])
@pytest.mark.parametrize("change", EDITS)
def test_other_settings_are_refused_before_any_charge(stream, change, starts_again):
    stream.answer(0, 1)
    stream.carry_into(EDITS[change])
    verb = change if change in ("added", "removed") else "changed"
    with pytest.raises(UsageError, match=rf"metric \w+ was {verb}.*{CURE}"):
        stream.job.start() if starts_again else stream.job.advance(close(1))
    assert not stream.charged


def test_an_added_metric_is_refused_at_its_first_close(stream):
    stream.carry_into(EDITS["added"])
    stream.job.timers.clear()  # so that the old metric does not object first
    stream.answer(0, 1, metric="other")
    with pytest.raises(UsageError, match=f"lacks the earlier reports of metric other.*{CURE}"):
        stream.job.advance(close(0))


def test_another_end_of_the_range_is_refused(stream):
    stream.carry_into(until="2026-01-10")
    with pytest.raises(UsageError, match=f"ends at another time.*{CURE}"):
        stream.job.advance(close(0))


def test_another_archive_is_refused(stream):
    stream.answer(0, 1)
    stream.carry_into(lambda text: f'archive = "archive"\n{text}')
    with pytest.raises(UsageError, match=f"`archive` was changed.*{CURE}"):
        stream.job.advance(close(0))


def test_a_drain_that_pauses_beyond_a_close_releases_nothing(stream, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: close(3))
    stream.answer(0, 1)
    stream.answer(1, 1)
    stream.job.advance(close(0))
    stream.job.advance(LATEST, only=stream.steps("Witness"))
    stream.job.advance(close(1) + 30)
    assert stream.charged == [(0, [0, 1])]


def test_the_state_of_a_drained_job_is_refused(stream, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: close(3))
    stream.answer(0, 1)
    stream.job.advance(LATEST)
    stream.carry_into()
    with pytest.raises(UsageError, match=f"drained.*{CURE}"):
        stream.answer(0, 1)


@pytest.mark.parametrize("foreign", [(2, 0), {"last": {}, "held": []}])
@pytest.mark.parametrize("from_the_end", [1, 2, 3, 4])
def test_state_of_another_form_is_refused(stream, from_the_end, foreign):
    stream.job.advance(close(0))
    steps = [each for each in stream.job.stateful_steps if not each.startswith("ParseReports")]
    for (step, _, _), cell in stream.job.cells.items():
        if step == steps[-from_the_end] and type(cell) is Value and type(cell.read()) is dict:
            cell.write(foreign)
    with pytest.raises(UsageError, match=f"another version of hushtally.*{CURE}"):
        stream.job.advance(close(1))


def test_closed_ids_are_forgotten_and_their_copies_still_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr("hushtally.transforms.deduplicate._SHARD_BITS", 0)
    config, sizes = deploy(tmp_path), []
    job = Job(lambda batches: batches | ParseReports(config))
    days = [[answers(day(number), 1) for _ in range(20)] for number in range(4)]
    for number, batches in enumerate(days):
        for batch in batches:
            job.send(batch, day(number) + 7 * 3600)
        job.advance(day(number) + 8 * 3600)
        sizes.append(sum(job.stored_sizes()))
    for batch in days[0]:
        job.send(batch, day(0))
    assert sum(len(reports) for reports, _ in job.outputs) == 80
    assert sizes[3] < 1.5 * sizes[0]


def sketch(folder, mechanism, rows, columns, segments=1):
    (folder / "list.txt").write_text("a\nb\n")
    more = f"""[metrics.big]\nmechanism = "{mechanism}"\nrows = {rows}\ncolumns = {columns}
    segments = {[str(each) for each in range(segments)]}\nlocal_epsilon = 4
    candidates = "list.txt"\nbudget = "app"\nrelease_epsilon = 1"""
    with Ledger(deploy(folder, more=more)) as ledger:
        return ledger.config


def tallying(config):
    return Job(lambda reports: reports | TallyReports(config)).start()


def random_reports(metric, count, seed=0):
    layout, draw = metric.mechanism.layout, np.random.default_rng(seed).integers
    bits = draw(2 ** min(layout.bits, 8), size=(count, layout.bytes), dtype=np.uint8)
    cohort, index = draw(layout.cohorts, size=count), draw(layout.positions, size=count)
    payloads = Payloads(cohort, index, bits, np.zeros((count, 0), np.int64))
    segment = draw(len(metric.segments), size=count)
    return Reports(metric.name, day(0), segment, payloads, metric.mechanism.fingerprint)


@pytest.mark.parametrize(
    ("mechanism", "rows", "columns"),
    [("count_mean_sketch", 65_000, 1024), ("hadamard_sketch", 1024, 32_768)],
)
def test_a_report_takes_no_whole_tally(tmp_path, monkeypatch, mechanism, rows, columns):
    config = sketch(tmp_path, mechanism, rows, columns)
    job = tallying(config)
    monkeypatch.delattr(Tallier, "add")
    for seed in range(20):
        job.send(random_reports(config.metrics["big"], 1, seed))
    assert sum(job.stored_sizes()) < 25_000


def test_a_large_tally_travels_and_is_stored_in_small_parts(tmp_path):
    config = sketch(tmp_path, "count_mean_sketch", 1024, 1024, segments=4)
    metric, job = config.metrics["big"], tallying(config)
    reports = random_reports(metric, 2200)
    job.send(reports)
    assert sum(job.stored_sizes()) < 1.1 * reports.nbytes
    job.largest_element = 0
    job.advance(close(0), only=job.stateful_steps[:-1])
    assert max(job.largest_element, *job.stored_sizes()) < sum(job.stored_sizes()) / 4 < LIMIT / 4
    job.advance(close(0))
    (tally,) = (each for each, _ in job.outputs if each.metric == "big")
    assert tally.cells[..., -1].sum() == len(reports)
    expected = np.zeros(metric.mechanism.shape, np.int64)
    metric.mechanism.tally(reports.payloads.take(reports.segment == 3), expected)
    assert np.array_equal(tally.cells[3], expected)
    assert sum(job.stored_sizes()) < 5000


def test_a_bag_does_not_grow_with_traffic(stream):
    for _ in range(30):
        stream.answer(0, *[0, 1, 1] * 1000)
        assert max(sum(map(len, cell.pickles)) for cell in stream.job.cells.values()) < 80_000
    stream.job.advance(close(0))
    assert stream.charged == [(0, [30_000, 60_000])]


def test_a_large_batch_is_screened_into_small_pieces(tmp_path):
    config, batches = sketch(tmp_path, "count_mean_sketch", 16, 1024), Batches()
    pair = [
        Report(metric="big", time=day(0), segment="0", cohort=row, bits=bytes(128))
        for row in (0, 1)
    ]
    batches.add(ReportBatch(reports=pair).SerializeToString() * 65_000, Origin())
    screened = screen(config, batches)
    assert not screened.read_counts.rejected
    accepted = screened.accepted
    sizes = [len(pickle.dumps(each)) for each in accepted]
    assert max(sizes) < LIMIT < sum(sizes)
    assert (
        sum(np.bincount(e.payloads.cohort, minlength=2) for e in accepted).tolist() == [65_000] * 2
    )


@pytest.mark.parametrize("step", [1, 6])
def test_merged_parts_are_small_and_add_up_to_the_same(tmp_path, step):
    metric = sketch(tmp_path, "hadamard_sketch", 16, 32_768, segments=2 * step).metrics["big"]
    positions = np.arange(3, np.prod(metric.shape), step, dtype=np.int32)
    parts = [
        PartialTally("big", day(0), positions, positions.astype(np.int64) << 20),
        PartialTally("big", day(0), slice(500_000, 600_000), np.ones(100_000, np.int8)),
    ]
    small = merged(parts)
    assert max(len(pickle.dumps(each)) for each in small) < LIMIT / 2
    assert np.array_equal(add_up(metric, day(0), small).cells, add_up(metric, day(0), parts).cells)
