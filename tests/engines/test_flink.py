"""Real jobs on Flink. A release epsilon of a million leaves tallies exact, but for 1 in e^30000."""

import json
import time

import pytest
from confluent_kafka import Producer

from hushtally.base.times import compact_time, format_time
from hushtally.config.load import load_config
from hushtally.ingest.report_files import write_batches
from hushtally.privacy.ledger import Ledger
from hushtally.simulation import Simulation
from hushtally.wire import Report
from tests.support.deployment import answers, hushtally
from tests.support.devices import batch_of
from tests.support.servers import free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.engines

EXACT = 10**6
CONFIG = """\
start = {start}
window = "{window}s"
lateness = "{lateness}s"
archive = "archive"
{ledger}
[budgets.app]
epsilon = 1_000_000_000

[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 1_000_000

[metrics.homepage]
mechanism = "rappor"
bits = 32
hashes = 2
cohorts = 4
f = 0.5
p = 0.25
q = 0.75
candidates = "homepages.txt"
segments = ["linux", "windows"]
budget = "app"
release_epsilon = 1_000_000
"""
GAUSSIAN = (
    CONFIG[: CONFIG.index("[metrics.homepage]")].replace("\n\n[m", "\ndelta = 1e-6\n\n[m")
    + """\
[[metrics.crashed.earlier]]
mechanism = "randomized_response"
values = ["no", "yes", "unsure"]
local_epsilon = 1
"""
)


class Deployment:
    def __init__(self, folder, ledger, start, window, lateness=3, config=CONFIG):
        folder.mkdir(exist_ok=True)
        self.folder, self.start, self.length = folder, start, window
        self.path = folder / "hushtally.toml"
        times = {"start": format_time(start), "window": window, "lateness": lateness}
        self.path.write_text(config.format(ledger=ledger, **times))
        (folder / "homepages.txt").write_text("a\nb\nc\n")
        self.config = load_config(self.path)
        Ledger.create(self.config)

    def window(self, number):
        return self.start + number * self.length

    def current_window(self):
        return (int(time.time()) - self.start) // self.length

    def file(self, number, metric="crashed"):
        return self.folder / "releases" / metric / f"{compact_time(self.window(number))}.json"

    def wait_for_window(self, number):
        files = [self.file(number, name) for name in self.config.metrics]
        wait_for(lambda: all(each.exists() for each in files), f"window {number}", 300)

    def cells(self, metric="crashed"):
        with Ledger(self.config) as ledger:
            return {
                (window - self.start) // self.length: ledger.release(
                    (metric, window, revision)
                ).cells.tolist()
                for window, revision in ledger.current_revisions(metric).items()
            }

    def check_each_window_has_one_charge(self):
        with Ledger(self.config) as ledger:
            entries = [entry for name in self.config.metrics for entry in ledger.history(name)]
            assert ledger.account("app", 0, 0).everything.lifetime == len(entries) * EXACT * 10**9

    def stream(self, flink, kafka, topic, *options):
        done = hushtally(
            *("stream", self.path, f"kafka://{kafka.address}/{topic}", "--detach", *flink.options),
            *("--expansion-service", flink.expansion_service, "--checkpointing_interval=3000"),
            *options,
        )
        assert done.returncode == 0, done.stderr
        return wait_for(flink.active_jobs, "the job")[0]


class Devices:
    """Sends to both partitions, and keeps the tallies that must come out."""

    def __init__(self, deployment, kafka, topic):
        self.deployment, self.topic, self.sent = deployment, topic, {}
        self._producer = Producer({"bootstrap.servers": kafka.address})

    def post(self, payload):
        for partition in (0, 1):  # every batch is delivered twice
            self._producer.produce(self.topic, payload, partition=partition)
        assert self._producer.flush(30) == 0

    def send_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            number = self.deployment.current_window()
            self.post(answers(self.deployment.window(number), 0, 1, 1))
            self.post(answers(self.deployment.window(number), 0, batch_id=b""))
            no, yes = self.sent.get(number, [[0, 0]])[0]
            self.sent[number] = [[no + 3, yes + 2]]
            time.sleep(0.1)

    def check_all_was_counted_once(self):
        self.deployment.wait_for_window(max(self.sent))
        cells = self.deployment.cells()
        assert list(cells) == list(range(len(cells)))
        assert cells == dict.fromkeys(cells, [[0, 0]]) | self.sent  # noqa: RUF024 (never changed)


def checkpoints(flink, job):
    return flink.ask(f"jobs/{job}/checkpoints")["counts"]


def test_flink_and_the_local_engine_give_the_same_tallies(tmp_path, flink, ledger_lines):
    start = int(time.time()) - 1000
    local = Deployment(tmp_path / "local", "", start, 100)
    remote = Deployment(tmp_path / "remote", ledger_lines, start, 100)
    for number in range(3):
        crashed = Simulation(local.config.metrics["crashed"], {"no": 9, "yes": 1}, number)
        homepage = Simulation(local.config.metrics["homepage"], {"a": 3, "b": 1}, number)
        batches = [
            *crashed.batches(5000, local.window(number)),
            *homepage.batches(5000, local.window(number)),
        ]
        batches += [batches[0], answers(local.window(number), 7)]
        write_batches(str(tmp_path / "in" / f"{number}.tfrecord"), batches)
    for deployment, options in ((local, []), (remote, flink.options)):
        until = format_time(local.window(3))
        done = hushtally("run", deployment.path, tmp_path / "in", "--to", until, *options)
        assert done.returncode == 0, done.stderr
        assert "30,000 valid reports, 3 rejected, 3 duplicate batches" in done.stderr
    for metric in ("crashed", "homepage"):
        assert remote.cells(metric) == local.cells(metric)
    assert [sum(cells[0]) for cells in remote.cells().values()] == [5000] * 3
    assert remote.file(2, "homepage").read_bytes() == local.file(2, "homepage").read_bytes()


def test_a_stream_survives_a_dead_worker_and_a_ledger_outage(
    tmp_path, flink, kafka, postgres, ledger_lines
):
    deployment, topic = Deployment(tmp_path, ledger_lines, int(time.time()), 15), kafka.new_topic()
    devices = Devices(deployment, kafka, topic)
    job = deployment.stream(flink, kafka, topic)
    (tmp_path / "homepages.txt").rename(tmp_path / "moved.txt")  # the job carries its candidates
    deployment.wait_for_window(0)  # of an idle topic

    devices.post(answers(deployment.window(0), 1, 1))  # late
    devices.post(answers(deployment.window(100_000), 1))  # a wrong clock
    devices.post(b"\xff")
    before = checkpoints(flink, job)["completed"]
    while checkpoints(flink, job)["completed"] < before + 2:
        devices.send_for(1)
    while (time.time() - deployment.start) % 15 // 3 != 2:
        devices.send_for(0.5)
    flink.kill_and_replace_workers()
    devices.send_for(10)
    devices.check_all_was_counted_once()
    assert checkpoints(flink, job)["restored"] >= 1

    postgres.crash()
    try:
        during = deployment.current_window()
        devices.send_for(35)
        assert not deployment.file(during).exists()
    finally:
        postgres.start()
    devices.check_all_was_counted_once()
    assert flink.active_jobs() == [job]
    plan = json.dumps(
        [flink.ask(f"jobs/{job}/{part}") for part in ("plan", "config", "exceptions")]
    )
    flink.cancel_all()
    deployment.check_each_window_has_one_charge()

    kept = [
        entry
        for path in (tmp_path / "rejected").glob("*.json")
        for entry in json.loads(path.read_text())
    ]
    assert {entry["reason"] for entry in kept} == {
        "late",
        "time_ahead_of_arrival",
        "unparsable_batch",
    }
    assert postgres.password not in plan
    for path in (*tmp_path.rglob("*"), *flink.folder.rglob("*")):
        assert not path.is_file() or postgres.password.encode() not in path.read_bytes(), path

    (tmp_path / "moved.txt").rename(tmp_path / "homepages.txt")
    last = min(devices.sent)
    window_range = (
        "--from",
        format_time(deployment.start),
        "--to",
        format_time(deployment.window(last + 1)),
    )
    revised = hushtally("run", deployment.path, *window_range, "--revision", 1, "--allow-empty")
    assert revised.returncode == 0, revised.stderr
    assert deployment.cells()[0] == [[0, 2]]
    assert deployment.cells()[last] == devices.sent[last]
    assert json.loads(deployment.file(last).read_text())["revision"] == 1


def test_a_drain_and_a_restart_release_no_half_read_window(tmp_path, flink, kafka, ledger_lines):
    # Two windows are always open, so timers of the later one lie past the earlier one's close.
    deployment = Deployment(tmp_path, ledger_lines, int(time.time()), 15, lateness=18)
    topic = kafka.new_topic()
    devices = Devices(deployment, kafka, topic)
    job = deployment.stream(flink, kafka, topic)
    while not deployment.file(0).exists() or (time.time() - deployment.start) % 15 // 3 != 2:
        devices.send_for(0.5)
    earliest_open = deployment.current_window() - 1
    flink.ask(f"jobs/{job}/stop", {"drain": True, "targetDirectory": str(tmp_path / "savepoints")})
    while flink.active_jobs():
        devices.send_for(0.5)
    assert flink.ask(f"jobs/{job}")["state"] == "FINISHED"
    assert max(deployment.cells()) < earliest_open

    devices.send_for(30)  # a backlog of whole windows
    deployment.stream(flink, kafka, topic)
    devices.check_all_was_counted_once()
    flink.cancel_all()
    deployment.check_each_window_has_one_charge()
    assert not (tmp_path / "rejected").exists()


def test_a_savepoint_carries_open_windows_into_a_later_range(tmp_path, flink, kafka, ledger_lines):
    deployment = Deployment(tmp_path, ledger_lines, int(time.time()), 5, lateness=8)
    topic = kafka.new_topic()
    devices = Devices(deployment, kafka, topic)
    job = deployment.stream(flink, kafka, topic)
    while not deployment.file(1).exists():
        devices.send_for(0.5)
    request = {"cancel-job": True, "target-directory": str(tmp_path / "savepoints")}
    flink.ask(f"jobs/{job}/savepoints", request)
    while flink.active_jobs():
        devices.send_for(0.5)
    (savepoint,) = (tmp_path / "savepoints").iterdir()
    assert max(deployment.cells()) + 1 < max(devices.sent)  # so the state holds reports

    job = deployment.stream(flink, kafka, topic, f"--savepoint_path={savepoint}")
    devices.send_for(5)
    devices.check_all_was_counted_once()
    restored = flink.ask(f"jobs/{job}/checkpoints")["latest"]["restored"]
    assert restored["is_savepoint"]
    flink.cancel_all()
    deployment.check_each_window_has_one_charge()
    assert not (tmp_path / "rejected").exists()


def test_a_stream_with_a_gaussian_budget_and_two_generations(tmp_path, flink, kafka, ledger_lines):
    deployment = Deployment(tmp_path, ledger_lines, int(time.time()), 5, 10, GAUSSIAN)
    metric, topic = deployment.config.metrics["crashed"], kafka.new_topic()
    current, earlier = metric.generations
    number = deployment.current_window()
    sent = [(current, 0), (current, 1), (current, 1), *[(earlier, 2)] * 3, (earlier, 0)]
    batch = batch_of(
        Report(metric="crashed", time=deployment.window(number), fingerprint=each, index=index)
        for each, index in sent
    )
    Devices(deployment, kafka, topic).post(batch)
    deployment.stream(flink, kafka, topic)
    deployment.wait_for_window(number + 1)
    flink.cancel_all()
    cells = deployment.cells()
    assert (cells[number], cells[number + 1]) == ([[1, 2, 1, 0, 3]], [[0] * 5])
    with Ledger(deployment.config) as ledger:
        release = ledger.release(("crashed", deployment.window(number), 0))
    assert (release.noise.is_gaussian, release.rho) == (True, metric.rho)
    assert [part.fingerprint for part in release.parts] == [current, earlier]


@pytest.mark.parametrize(
    ("timestamps", "age", "code", "message"),
    [("CreateTime", 0, 2, "LogAppendTime"), ("LogAppendTime", 100, 1, "--allow-empty")],
)
def test_a_slip_stops_the_launch(tmp_path, kafka, ledger_lines, timestamps, age, code, message):
    deployment = Deployment(tmp_path, ledger_lines, int(time.time()) - age, 15)
    done = launch_without_an_engine(deployment, kafka, kafka.new_topic(timestamps))
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr


def test_a_topic_that_has_lost_messages_is_refused(tmp_path, kafka, ledger_lines):
    deployment, topic = (
        Deployment(tmp_path, ledger_lines, int(time.time()), 15),
        kafka.new_topic(retention_ms=60_000),
    )
    Devices(deployment, kafka, topic).send_for(0.3)
    kafka.delete_first_record(topic)
    done = launch_without_an_engine(deployment, kafka, topic)
    assert (done.returncode, "reports missing" in done.stderr) == (1, True), done.stderr


def launch_without_an_engine(deployment, kafka, topic):
    unused = f"127.0.0.1:{free_port()}"
    return hushtally(
        *("stream", deployment.path, f"kafka://{kafka.address}/{topic}", "--runner=PortableRunner"),
        *(f"--job_endpoint={unused}", "--expansion-service", unused),
    )
