"""Plays a scripted life of one device. The step `["name", ...]` is the method `do_name`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from . import data, debug
from .collector import Collector
from .driver import PATIENCE, Driver, Drivers
from .expecting import Json, MismatchError, expect, expect_part, require, shown
from .folder import FolderSteps, quick_folder
from .traffic import DAY, DAY_ZERO, PREFIX, Posts, check_request, expect_posts

Step = list[Any]
_PASSED_ON = ("enable", "disable", "segment", "set", "add", "sample", "count")
_STATE_HOME = "Library/Application Support" if sys.platform == "darwin" else ".local/state"
_BEHIND_PROXY = "http://collector.invalid"


def live(steps: list[Step], drivers: Drivers) -> None:
    with _new_life(drivers) as life:
        life.play(steps)


@contextmanager
def _new_life(drivers: Drivers) -> Iterator["Life"]:
    with quick_folder() as parent, closing(Collector()) as collector:
        yield Life(Path(parent) / "device", drivers, collector)


def live_twice(steps: list[Step], drivers: Drivers) -> None:
    """With debug, it must post what the same script says, and leave the same files."""
    with _new_life(drivers) as plain, _new_life(drivers) as debugged:
        debugged.debugs = True
        for number, step in enumerate(steps, 1):
            plain.play([step], number)
            debugged.play([step], number)
            without, files = plain.files(), debugged.files()
            for name in sorted(without.keys() | files.keys()):
                about = f"after step {number} with debug, {name}"
                expect(about, files.get(name), without.get(name))


def _request_of(step: Step) -> Json:
    return dict(zip(("op", "metric", "value"), step, strict=False))


class Life(FolderSteps):
    """It begins at 01:00 on day 0, with a folder that does not exist yet."""

    _driver: Driver
    debugs = False

    def __init__(self, folder: Path, drivers: Drivers, collector: Collector) -> None:
        super().__init__(folder)
        self._home = folder.parent
        self._drivers, self._collector = drivers, collector
        self._processes: dict[str, Driver] = {}
        self._now: float = DAY_ZERO + 3600
        self._metrics: Json = {}
        self._base, self._key = "", 0
        self._posts = Posts()
        self._counted: Counter[object] = Counter()
        self._is_debugging = self._is_flushing = False
        self._check_url = ""
        collector.now = self._now

    def play(self, steps: list[Step], first: int = 1) -> None:
        for number, (name, *arguments) in enumerate(steps, first):
            try:
                if name in _PASSED_ON:
                    self._driver.ask(**_request_of([name, *arguments]))
                else:
                    getattr(self, f"do_{name}")(*arguments)
                expect("requests outside a flush", self._collector.take_requests(), [])
                if not self._is_flushing:
                    expect("checks outside a flush", list(self._collector.checks), [])
            except MismatchError as error:
                day, seconds = divmod(self._now - DAY_ZERO, DAY)
                step = name if name == "repeat" else shown([name, *arguments])
                place = f"step {number}, at {seconds:.8g} s of day {day:g}: {step}"
                raise MismatchError(f"{place}\n    {error}") from None

    def files(self) -> Json:
        return debug.files_in(self.folder, self._collector.port)

    def do_repeat(self, times: int, steps: list[Step]) -> None:
        for _ in range(times):
            self.play(steps)

    def do_launch(self, keys: list[str], options: Json | None = None) -> None:
        options = options or {}
        address = f"http://127.0.0.1:{self._collector.port}"
        environment = options.get("environment", {})
        self._is_debugging = options.get("debug", self.debugs)
        if self._is_debugging:
            environment = environment | {"HUSHTALLY_DEBUG": "1"}
        if options.get("tls"):
            address = address.replace("http", "https")
        origin = _BEHIND_PROXY if options.get("proxy") else ""
        path = options.get("path", PREFIX)
        self._base, self._key = origin + path, options.get("key", 0)
        if origin:
            environment = environment | {"http_proxy": address}
        place = {"folder": options.get("folder", str(self.folder))}
        if "app" in options:
            place = {"app": options["app"]}
            self.folder = self._home / _STATE_HOME / options["app"] / "hushtally"
        if "home" in options:
            home = str(self._home / options["home"])
            environment = environment | {"HOME": home, "XDG_STATE_HOME": "relative"}
        process = options.get("process", "first")
        self._driver = self._processes[process] = self._drivers.get(process, environment)
        self._metrics = data.metrics(keys)
        for name, changes in options.get("changes", {}).items():
            self._metrics[name] = self._metrics[name] | changes
        url = f"{origin or address}{path}"
        self._check_url = f"{url}/v1/check"
        self._driver.take_log()
        self._driver.ask("manifest", text=data.manifest_text(self._metrics, options | {"url": url}))
        self._driver.ask("clock", now=self._now)
        request = place | {"separate_metrics": options.get("separate_metrics", False)}
        is_wrong = options.get("wrong_url", False)
        if data.is_relayed(self._metrics) == is_wrong:
            request["url"] = f"{url}/v1/reports"
        if is_wrong:
            self._expect_error({"op": "open"} | request)
        else:
            self._driver.ask("open", **({"for_tests": True} if "for_tests" in options else request))

    def _expect_error(self, request: Json) -> None:
        self._driver.send(request)
        require("error" in self._driver.receive(), f"expected `{request['op']}` to answer an error")

    def do_fails(self, step: Step) -> None:
        self._expect_error(_request_of(step))

    def do_recorded(self, metric: str, value: object) -> None:
        expect_part("recorded()", self._driver.ask("recorded", metric=metric), {"value": value})

    def do_check(self, answer: Json) -> None:
        self._collector.check = answer

    def do_prints(self, *lines: Step) -> None:
        debug.expect_lines(self._take_lines(), list(lines), self._check_url)

    def do_skip_lines(self) -> None:
        self._take_lines()

    def _take_lines(self) -> list[str]:
        return [each for each in self._driver.take_log() if each.startswith("hushtally:")]

    def do_begin(self) -> None:
        self.do_advance(-DAY)
        self.do_flush({"asks": 0})
        self.do_advance(DAY)

    def do_switch(self, process: str) -> None:
        self._driver = self._processes[process]

    def do_clock(self, day: int, seconds: float = 3600) -> None:
        self._now = DAY_ZERO + day * DAY + seconds
        self._collector.now = self._now
        for driver in self._processes.values():
            if driver.is_running:
                driver.ask("clock", now=self._now)

    def do_advance(self, seconds: float) -> None:
        self.do_clock(0, self._now + seconds - DAY_ZERO)

    def do_offline(self) -> None:
        self._collector.refuse_connections()

    def do_online(self) -> None:
        self._collector.listen()

    def do_answer(self, *answers: Json) -> None:
        self._collector.answers.extend(answers)

    def do_ended(self, keys: list[str], answer: Json | None = None) -> None:
        ended = {name: [entry["fingerprint"]] for name, entry in data.metrics(keys).items()}
        self._collector.ended = {"ended": ended} | (answer or {})

    def do_posted_before(self, batch: str) -> None:
        self._posts.record(bytes.fromhex(batch), self._metrics, self._key)

    def do_pending(self, expected: Json) -> None:
        if "notice" in expected:
            expected = expected | {
                "notice": expected["notice"].replace(":PORT", f":{self._collector.port}")
            }
        expect_part("pending()", self._driver.ask("pending"), expected)

    def do_tally(self, metric: str) -> None:
        answer = self._driver.ask("pending")
        expect_part("pending()", answer, {"pending": {metric: {}}})
        self._counted[answer["pending"][metric].get("value")] += 1

    def do_counted(self, value: float, least: int, most: int) -> None:
        counts = shown(list(self._counted.items()))
        require(least <= self._counted[value] <= most, f"[value, times held] were {counts}")

    def do_flush(self, expected: Json | None = None) -> None:
        expected = expected or {}
        answer = self._driver.ask("flush")
        self._check_requests(expected)
        expect("the answer", answer, {"delivered": expected.get("delivered", 0)})

    def do_flush_during(self, steps: list[Step], expected: Json) -> None:
        calls = [_request_of(step) for step in steps]
        self._driver.ask("flush_during", calls=calls)
        self._check_requests(expected)

    def do_flush_stalled(self, steps: list[Step], expected: Json, later: Json) -> None:
        self._collector.is_holding.clear()
        self._collector.may_answer.clear()
        self._collector.answers.append({"stall": True})
        try:
            self._is_flushing = True
            self._driver.ask("flush_in_background")
            require(self._collector.is_holding.wait(PATIENCE / 4), "the client posted nothing")
            self._check_requests(expected)
            self.play(steps)
        finally:
            self._is_flushing = False
            self._collector.may_answer.set()
        for _ in range(2):  # the first may only wait for the stalled one
            self._driver.ask("flush")
        self._check_requests(later)

    def do_flush_and_kill(self, expected: Json) -> None:
        self._collector.is_holding.clear()
        self._collector.answers.append({"hold": True})
        self._driver.send({"op": "flush"})
        has_posted = self._collector.is_holding.wait(PATIENCE / 4)
        self._driver.kill()
        require(has_posted, "the client posted nothing")
        self._check_requests(expected)

    def do_flush_together(self, expected: Json) -> None:
        for driver in self._processes.values():
            driver.send({"op": "flush"})
        for answer in [driver.receive() for driver in self._processes.values()]:
            expect("the keys of the answer", list(answer), ["delivered"])
        # One process may retry the batch that the other is still posting.
        self._check_requests(expected, ignores_retries=True)

    def _check_checks(self, expected: Json) -> None:
        checks = [self._collector.checks.popleft() for _ in range(len(self._collector.checks))]
        for each in checks:
            require(self._is_debugging, "the client made a check without HUSHTALLY_DEBUG")
            debug.expect_check(each, self._base, self._metrics, self._key)
        if "checks" in expected:
            expect("requests for /v1/check", len(checks), expected["checks"])

    def _check_requests(self, expected: Json, *, ignores_retries: bool = False) -> None:
        self._check_checks(expected)
        requests = self._collector.take_requests()
        for request in requests:
            check_request(request, self._base, is_relayed=data.is_relayed(self._metrics))
        bodies = [each.body for each in requests if each.method == "POST"]
        posts = [self._posts.record(each, self._metrics, self._key) for each in bodies]
        if "asks" in expected:
            expect("requests for /v1/ended", len(requests) - len(posts), expected["asks"])
        if ignores_retries:
            posts = [post for post in posts if not isinstance(post, int)]
        expect_posts(posts, expected.get("posts", []), self._metrics, self._now)
