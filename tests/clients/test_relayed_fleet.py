"""Every language, and a browser, posts through a real relay while it and `run` are killed.

The window has closed already. The relay's clock is set back while devices post, so nothing here
races a real close.
"""

import json
import re
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from playwright.sync_api import expect

from clients.conformance.runner.driver import Driver
from hushtally.base.times import DAY, format_time
from hushtally.results.model import result_from_json
from hushtally.wire.delivery_files import envelopes_in
from hushtally.wire.envelopes import info_of, open_envelope
from hushtally.wire.relay_pb2 import Crowd, Page, Post
from tests.clients.fleet.proxy import RelayProxy
from tests.clients.languages import LANGUAGES, built_driver
from tests.dashboard.browsing import chromium
from tests.support.deployment import hushtally
from tests.support.relays import RelayProcess
from tests.support.running import Command
from tests.support.waiting import wait_for

pytestmark = pytest.mark.clients

KINDS = [*LANGUAGES, "browser"]
HOUR = 3600
# Each kind has one device of each fate: what it records, and the cells that this makes.
RECORDED = {
    "heard": {"crashed": "yes", "shell": "zsh", "startup_ms": 42, "plugins": ["docker", "git"]},
    "relay_down": {"crashed": "yes", "shell": "bash", "startup_ms": 500, "plugins": ["vim"]},
    "answer_lost": {"crashed": "yes", "shell": "zsh", "startup_ms": 7, "plugins": ["git"]},
    "idle": {},
}
CELLS = {
    "crashed": [1, 1, 1, 0],
    "plugins": [0, 2, 1, 3, 0, 3, 3, 4],
    "shell": [2, 1, 2, 0],
    "startup_ms": [0, 1, 0, 2],
}
IN_PAGE = """async ([manifest, app, now, calls]) => {
    const { Telemetry } = await import("/browser-relay.min.js");
    const telemetry = new Telemetry(manifest, { app, clock: () => now, maxWait: 60 });
    for (const { op, metric, value } of calls) await telemetry[op](metric, value);
    return telemetry.flush();
}"""


class Fleet(ExitStack):
    def __init__(self, folder, manifest, page):
        super().__init__()
        self._folder, self._manifest, self._page, self._drivers = folder, manifest, page, {}
        for language in LANGUAGES:
            driver = Driver([built_driver(language)], {"PYTHON": sys.executable})
            self.callback(driver.kill)
            self._drivers[language] = driver
            driver.ask("manifest", text=manifest)
        files = partial(
            SimpleHTTPRequestHandler, directory=built_driver("typescript").parent / "dist"
        )
        pages = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=pages.serve_forever, args=[0.01], daemon=True).start()
        self.callback(pages.shutdown)
        page.goto(f"http://127.0.0.1:{pages.server_port}")

    def install(self, now):
        for fate in RECORDED:
            for kind in KINDS:
                segment = {"op": "segment", "metric": "crashed", "value": kind}
                # The relay never opens this window, so it refuses the lasting metric.
                assert self._flush(kind, f"{kind}-{fate}", now, [{"op": "enable"}, segment]) == 0

    def use(self, fate, now):
        """The numbers of reports that the devices of this fate delivered."""
        calls = [{"op": "set", "metric": name, "value": it} for name, it in RECORDED[fate].items()]
        return {self._flush(kind, f"{kind}-{fate}", now, calls) for kind in KINDS}

    def restart(self, fate, now):
        """Each folder is opened by the next language, since they share one format."""
        openers = [*LANGUAGES[1:], LANGUAGES[0], "browser"]
        pairs = zip(openers, KINDS, strict=True)
        return {self._flush(opener, f"{kind}-{fate}", now, []) for opener, kind in pairs}

    def _flush(self, kind, device, now, calls):
        if kind == "browser":
            return self._page.evaluate(IN_PAGE, [self._manifest, device, now, calls])
        driver = self._drivers[kind]
        driver.ask("clock", now=now)
        driver.ask("open", folder=str(self._folder / device), separate_metrics=False)
        for call in calls:
            driver.ask(**call)
        return driver.ask("flush")["delivered"]


def output_of(*arguments):
    done = hushtally(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def deploy(folder, start, url, token):
    public_key = output_of("relay", "keygen", folder / "relay.key").strip()
    (folder / "token").write_text(token)
    metrics = (Path(__file__).parent / "fleet/relayed.toml").read_text()
    (config := folder / "hushtally.toml").write_text(
        f'start = {format_time(start)}\n{metrics}\n[relays.partner]\nurl = "{url}"\n'
        f'public_key = "{public_key}"\nprivate_key = "file:relay.key"\ntoken = "file:token"\n'
    )
    output_of("init", config)
    return config


def stored_draws(relay):
    """By metric, the cover of each segment and cell. Only the relay's owner can read it."""
    draws = {metric: Counter() for metric in CELLS}
    query = "SELECT crowds.crowd, segment, counts FROM draws JOIN crowds ON number = draws.crowd"
    with closing(sqlite3.connect(next(relay.folder.rglob("crowds.db")))) as db:
        for crowd, segment, counts in db.execute(query):
            for cell, count in enumerate(np.frombuffer(counts, "<i4").tolist()):
                draws[Crowd.FromString(crowd).metric][segment, cell] += count
    return draws


def post_through_kills(fleet, relay, proxy, now):
    fleet.install(now - DAY)
    assert fleet.use("heard", now) == {len(CELLS)}
    relay.stop()
    assert fleet.use("relay_down", now) == {0}
    relay.start()
    proxy.loses = lambda route: route == "envelopes"
    assert fleet.use("answer_lost", now) == {0}
    relay.stop()
    proxy.loses = lambda route: False
    relay.start()
    assert fleet.restart("heard", now + 600) == {0}
    for fate in ("relay_down", "answer_lost", "idle"):
        assert fleet.restart(fate, now + 600) == {len(CELLS)}, fate
    relay.stop()


def release_through_kills(stack, config, relay, proxy):
    def launch():
        run = Command(config.parent, "run", config, "--to", "now")
        stack.callback(run.kill)
        return run

    def kill_at_a_page(route):
        if is_page := route.startswith("delivery/"):
            run.kill()
        return is_page

    proxy.loses = kill_at_a_page
    run = launch()
    assert run.child.wait(300) < 0, run.log
    relay.stop()
    proxy.loses = lambda route: False
    relay.start()
    run = launch()  # This one is killed once it has kept a delivery.
    kept = config.parent / "state/deliveries"
    wait_for(lambda: run.child.poll() is not None or any(kept.glob("*.delivery")))
    run.kill()
    run = launch()
    assert run.child.wait(300) == 0, run.log


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("relayed"), int(time.time())
    window, relay = now - DAY - HOUR, RelayProcess(folder / "relay")
    relay.seconds_behind = 2 * HOUR
    with relay, RelayProxy(relay) as proxy, chromium() as browser, ExitStack() as stack:
        config = deploy(folder, window - DAY, proxy.url, relay.token)
        manifest = output_of("manifest", config)
        with Fleet(folder, manifest, browser.new_page()) as fleet:
            post_through_kills(fleet, relay, proxy, now - 2 * HOUR)
        draws = stored_draws(relay)
        posts = {
            body: said for (route, body), said in proxy.answers.items() if route == "envelopes"
        }
        relay.seconds_behind = 0
        relay.start()
        post = next(each for each in map(Post.FromString, posts) if each.parts[0].window == window)
        crowds = {
            part.metric: Crowd(
                public_key=post.public_key,
                **{key: getattr(part, key) for key in ("metric", "fingerprint", "cells", "window")},
            )
            for part in post.parts
        }
        fetched = {metric: relay.fetch(crowd) for metric, crowd in crowds.items()}
        release_through_kills(stack, config, relay, proxy)
        output_of("report", config, "--out", folder / "page.html")
        page = browser.new_page()
        page.goto((folder / "page.html").as_uri())
        yield SimpleNamespace(
            folder=folder,
            window=window,
            posts=posts,
            draws=draws,
            fetched=fetched,
            answers=proxy.answers,
            page=page,
        )


def acknowledged(lived, metric):
    """The segment of each envelope that the relay said it had taken."""
    return {
        envelope: part.segment
        for body, answers in lived.posts.items()
        for part in Post.FromString(body).parts
        for envelope in part.envelopes
        if part.metric == metric and metric in json.loads(answers[0])["taken"]
    }


def test_each_device_made_one_post_and_a_lost_answer_was_given_again(lived):
    said = [
        answers
        for body, answers in lived.posts.items()
        if Post.FromString(body).parts[0].window == lived.window
    ]
    assert Counter(map(len, said)) == {1: 3 * len(KINDS), 2: len(KINDS)}
    for answer in (each for answers in said for each in answers):
        assert json.loads(answer) == {"taken": sorted(CELLS), "refused": {}}


@pytest.mark.parametrize("metric", CELLS)
def test_a_delivery_is_the_drawn_cover_and_each_acknowledged_envelope_once(lived, metric):
    delivery, pages = lived.fetched[metric]
    key = load_pem_private_key((lived.folder / "relay.key").read_bytes(), None)
    info = info_of(metric, delivery.crowd.fingerprint, lived.window)

    def cells_of(envelopes):
        return Counter((segment, open_envelope(each, key, info)) for each, segment in envelopes)

    delivered = [
        (envelope, delivery.covers[position].segment)
        for page in map(Page.FromString, pages)
        for envelope, position in zip(envelopes_in(page), page.segments, strict=True)
    ]
    real = acknowledged(lived, metric).items()
    segments = KINDS if metric == "crashed" else [""] * len(KINDS)
    truth = Counter((segment, cell) for segment in segments for cell in CELLS[metric])
    assert cells_of(real) == truth
    assert set(delivered) >= set(real)
    assert cells_of(delivered) == lived.draws[metric] + truth


def test_every_fetch_gave_the_same_bytes(lived):
    counts = []
    for delivery, pages in lived.fetched.values():
        crowd = delivery.crowd.SerializeToString()
        assert set(lived.answers["delivery", crowd]) == {delivery.SerializeToString()}
        for number, page in enumerate(pages):
            again = lived.answers[f"delivery/{number}", crowd]
            assert set(again) == {page}
            counts.append(len(again))
    assert max(counts) > 1  # a killed run's page was fetched again, from a restarted relay


def released(lived, metric):
    files = sorted((lived.folder / "releases" / metric).glob("*.json"))
    assert len(files) == 2  # the window of installing, and this one
    result = result_from_json(files[-1].read_bytes())
    assert result.window_start == format_time(lived.window)
    return result


@pytest.mark.parametrize(
    ("metric", "counts"),
    [
        ("shell", {"unknown": 1, "bash": 1, "zsh": 2}),
        ("startup_ms", {"[0, 100)": 2, "[100, 1000]": 1, "none": 1}),
        ("plugins", {"git": 2, "vim": 1, "docker": 1}),
    ],
)
def test_a_release_without_noise_counts_each_device_once(lived, metric, counts):
    result = released(lived, metric)
    assert result.noisy_total == len(RECORDED) * len(KINDS)
    estimated = {row.value: row.raw_count / len(KINDS) for row in result.rows}
    assert estimated == pytest.approx(counts, abs=1e-6)


def test_a_noisy_release_is_near_the_delivery_less_the_covers_mean(lived):
    result, (delivery, _) = released(lived, "crashed"), lived.fetched["crashed"]
    mean, allowed = delivery.covers[0].mean, 6 * result.guarantee.noise_scale
    assert len(set(lived.draws["crashed"].values())) > 1
    assert allowed < mean
    estimated = {(row.segment, row.value): row.raw_count for row in result.rows}
    for kind in KINDS:
        for cell, value in enumerate(["no", "yes"]):
            exact = CELLS["crashed"].count(cell) + lived.draws["crashed"][kind, cell] - mean
            assert estimated[kind, value] == pytest.approx(exact, abs=allowed)


def test_the_page_shows_the_window(lived):
    body, about = lived.page.locator("body"), f"About {len(RECORDED) * len(KINDS)} reports"
    # The order of equal shares is not fixed.
    half, quarter = (rf"{share}[.0]*% \([^)]+\)" for share in (50, 25))
    for first in ("shell zsh", "plugins git"):
        card = rf"{first} {half} \w+ {quarter} \w+ {quarter} {about}".replace(" ", r"\s+")
        expect(body).to_contain_text(re.compile(card), use_inner_text=True)
    expect(body).to_contain_text("Through the relay partner.")
