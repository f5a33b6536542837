"""`demo --relay`: one small fleet answers through a real relay, and directly for comparison."""

import asyncio
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

import aiohttp
import click
import numpy as np

from hushtally import storage
from hushtally.base.outages import Span
from hushtally.base.progress import advance, progress
from hushtally.base.times import DAY, format_time, parse_time
from hushtally.cli.options import load, say
from hushtally.cli.setting_up import init
from hushtally.config.cover import configured_sigma, relayed_figures
from hushtally.config.device_total import device_total, shown_total
from hushtally.config.model import Config, Metric
from hushtally.deliveries.keys import write_new_key
from hushtally.errors import HushtallyError
from hushtally.ingest.columns import to_arrow, to_batch
from hushtally.ingest.report_files import write_batches
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.pipelines import batch
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.tally import Reports
from hushtally.queries.stored import stored_results
from hushtally.relay import routes
from hushtally.relay.folder import add_project
from hushtally.relay.service import Relay
from hushtally.relay.terms import Limits
from hushtally.relay.uptime import Uptime
from hushtally.runs.prepare import Request
from hushtally.text.render import table
from hushtally.wire.envelopes import info_of, public_key_from, seal
from hushtally.wire.relay_pb2 import Post

_DEVICES, _WEEKS, _WEEK = 2000, 2, 7 * DAY
_PROJECT = "demo"
_WAIT_SECONDS = 600
_CONFIG = """\
start = {start}
window = "7d"
expected_reports = {devices}
{way}
[budgets.app]
epsilon = 8
delta = 1e-6
per = "365d"

[metrics.crashed]
description = "Did the app crash?"
mechanism = "randomized_response"
values = ["no", "yes"]
default = "no"
watch = {{ value = "yes", bad = "higher", across = "time" }}

[metrics.shell]
description = "Which shell is used?"
mechanism = "{choice}"
values = ["bash", "zsh", "fish", "powershell", "nu", "unknown"]
default = "unknown"

[metrics.errors]
description = "Which errors were seen?"
mechanism = {items}
values = ["E1", "E2", "E3", "E4", "E5", "E6", "E7", "E8", "E9", "E10", "E11", "E12"]
default = []
"""
_RELAYED = """\
relay = "partner"
local_epsilon = 8
max_reports_per_address = "unlimited"  # The whole fleet is on this machine.

[relays.partner]
url = "{url}"
public_key = "{key}"
private_key = "file:relay.key"
token = "file:relay.token"
"""
_SHARES = {
    "crashed": {"no": 0.96, "yes": 0.04},
    "shell": {"bash": 0.5, "zsh": 0.3, "fish": 0.1, "powershell": 0.06, "nu": 0.04},
    "errors": {"": 0.6, "E1": 0.2, "E1|E2": 0.1, "E1|E3|E4": 0.06, "E7": 0.04},
}
Answers = Mapping[str, Sequence[str]]  # by metric, each device's true answer


class _MovedClock(Uptime):
    """Lets weeks pass in a moment, during which the relay was never down."""

    moment = 0

    def now(self) -> int:
        return self.moment

    def down(self) -> list[Span]:
        return []


def play(folder: Path) -> str:
    """Prints both ways' estimates beside the truth. Returns the relayed configuration's path."""
    start = int(time.time()) // DAY * DAY - DAY - _WEEKS * _WEEK
    weeks = range(start, start + _WEEKS * _WEEK, _WEEK)
    generator = np.random.default_rng()
    answers = {week: _draw_answers(generator) for week in weeks}
    token = add_project(folder / "partner", _PROJECT)
    with _relay_at(folder / "partner", start) as (relay, url):
        say(f"The partner's relay listens on {url}, with a clock that the demo moves.")
        storage.write(str(folder / "relay.token"), token.encode(), private=True)
        way = _RELAYED.format(url=f"{url}/{_PROJECT}", key=write_new_key(folder / "relay.key"))
        path = _write(folder, start, way, "randomized_response", '"padded_set"\nmax_items = 3')
        say("The operator runs `init`, which sends its terms to the relay.\n")
        click.get_current_context().invoke(init, config_path=path)
        relayed = load(path)
        for week in weeks:
            _move(relay, week)
            say(f"\n{_DEVICES:,} devices post envelopes in the week of {format_time(week)[:10]}.")
            with progress("encrypting", _DEVICES * len(_SHARES), "answers"):
                posts = _posts(relayed, week, answers[week], generator)
            with progress("posting", len(posts), "devices"):
                asyncio.run(_post_all(f"{url}/{_PROJECT}/v1/envelopes", posts))
        _move(relay, weeks.stop + DAY)
        say("\nThe operator runs `run`, which fetches the deliveries, opens them and releases.")
        batch.run(relayed, Request(inputs=[], until=weeks.stop))

    say("\nFor comparison, the same devices send the same answers directly, at local epsilon 2.")
    way, incoming = "local_epsilon = 2\n", folder / "direct" / "incoming"
    direct = load(_write(folder / "direct", start, way, "subset_selection", '"sampled_flags"'))
    Ledger.create(direct)
    write_batches(str(incoming / "reports.tfrecord"), _batches(direct, answers, generator))
    batch.run(direct, Request(inputs=[str(incoming)], until=weeks.stop))
    _compare(direct, relayed, answers)
    return path


def _write(folder: Path, start: int, way: str, choice: str, items: str) -> str:
    text = _CONFIG.format(
        start=format_time(start), devices=_DEVICES, way=way, choice=choice, items=items
    )
    storage.write(path := str(folder / "hushtally.toml"), text.encode())
    return path


@contextmanager
def _relay_at(folder: Path, start: int) -> Iterator[tuple[Relay, str]]:
    """A relay on a free port of loopback, and its URL."""
    listening: Future[str] = Future()
    loop, stopping = asyncio.new_event_loop(), asyncio.Event()

    def serve() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(routes.serve(relay, "127.0.0.1", 0, listening.set_result, stopping))
        except Exception as error:
            if listening.done():
                raise
            listening.set_exception(error)

    with closing(Relay(folder.absolute(), Limits(10**9), _MovedClock)) as relay:
        _move(relay, start)
        (thread := threading.Thread(target=serve, daemon=True)).start()
        url = listening.result()
        try:
            yield relay, url
        finally:
            loop.call_soon_threadsafe(stopping.set)
            thread.join()


def _move(relay: Relay, moment: int) -> None:
    """Returns once the windows of that time are open, and the closed ones can be delivered."""
    assert isinstance(relay.uptime, _MovedClock)
    relay.uptime.moment = moment
    deadline = time.monotonic() + _WAIT_SECONDS
    for project in relay.find_all():
        asyncio.run(relay.tick(project))
        while project.crowds.closed:
            if problem := relay.problem or (time.monotonic() > deadline and "it took too long"):
                raise HushtallyError(f"the demo's relay made no delivery: {problem}")
            time.sleep(0.1)


def _draw_answers(generator: np.random.Generator) -> Answers:
    return {
        name: generator.choice(list(shares), _DEVICES, p=list(shares.values())).tolist()
        for name, shares in _SHARES.items()
    }


def _randomized(metric: Metric, answers: Answers, generator: np.random.Generator) -> Payloads:
    held = np.arange(_DEVICES)
    return metric.mechanism.encode(answers[metric.name], held, SimulatedCoins(generator))


def _posts(
    config: Config, week: int, answers: Answers, generator: np.random.Generator
) -> list[bytes]:
    point = config.relay("partner").public_key
    key, posts = public_key_from(point), [Post(public_key=point) for _ in range(_DEVICES)]
    for name, metric in config.metrics.items():
        mechanism, sigma = metric.mechanism, configured_sigma(metric)
        info, sent = (
            info_of(name, mechanism.fingerprint, week),
            _randomized(metric, answers, generator),
        )
        rows = sent.indexes if mechanism.takes_sets else sent.index[:, None]
        for post, cells in zip(posts, rows.tolist(), strict=True):
            advance("encrypting")
            post.parts.add(
                metric=name,
                fingerprint=mechanism.fingerprint,
                window=week,
                cells=mechanism.shape[0],
                sigma=sigma,
                envelopes=sorted(seal(cell, key, info) for cell in cells),
            )
    return [each.SerializeToString() for each in posts]


async def _post_all(url: str, posts: Sequence[bytes]) -> None:
    async def post(body: bytes) -> None:
        async with session.post(url, data=body) as answer:
            if not answer.ok or (await answer.json())["refused"]:
                raise HushtallyError(f"the demo's relay refused a post: {await answer.text()}")
        advance("posting")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=32)) as session:
        await asyncio.gather(*map(post, posts))


def _batches(
    config: Config, answers: Mapping[int, Answers], generator: np.random.Generator
) -> Iterator[bytes]:
    for week, held in answers.items():
        for name, metric in config.metrics.items():
            sent = np.zeros(_DEVICES, np.int64), _randomized(metric, held, generator)
            reports = Reports(name, week, *sent, metric.mechanism.fingerprint)
            yield to_batch(to_arrow(metric, reports), generator.bytes(16))


def _compare(direct: Config, relayed: Config, answers: Mapping[int, Answers]) -> None:
    """Prints the last week's estimates, and each metric's error over all weeks."""
    truth = Counter(
        (name, week, value)
        for week, held in answers.items()
        for name, values in held.items()
        for value in JOINER.join(values).split(JOINER)
    )
    shown, errors = defaultdict[tuple[str, int, str], list[str]](list), defaultdict(list)
    for way, config in enumerate((direct, relayed)):
        with Ledger(config) as ledger:
            results = [each for name in config.metrics for each in stored_results(ledger, name)]
        for row in (row for result in results for row in result.estimates):
            key = row.metric, parse_time(row.window_start), row.value
            shown[key] += f"{row.count:,.0f}", f"{row.low:,.0f} to {row.high:,.0f}"
            errors[row.metric, way].append((row.count - truth[key]) ** 2)
    rows = (
        (name, value, f"{truth[name, week, value]:,}", *cells)
        for (name, week, value), cells in shown.items()
        if week == max(answers)
    )
    header = ("metric", "value", "truth", "direct", "95% interval", "relayed", "95% interval")
    click.echo(f"\nThe last week, in devices:\n{table(header, rows, left=2)}\n")
    totals = [
        [
            f"typical error of {name}",
            *(f"{math.sqrt(np.mean(errors[name, e])):,.0f}" for e in (0, 1)),
        ]
        for name in relayed.metrics
    ]
    figures = relayed_figures(relayed.metrics.values())
    assert figures is not None
    learned = map(shown_total, (device_total(direct), figures.epsilon))
    totals.append(["epsilon that the operator learns in a year", *learned])
    click.echo(table(("", "direct", "relayed"), totals))
