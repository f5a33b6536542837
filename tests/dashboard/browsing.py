"""Headless Chromium, found on PATH, and what the tests do with a page."""

import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from hushtally.dashboard.page import render_page
from hushtally.privacy.ledger import Ledger

CHROMIUM = shutil.which("chromium")
NEEDS_CHROMIUM = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on PATH"
)
ASK_FOR_NEWS = "document.dispatchEvent(new Event('visibilitychange'))"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


def resize(page, size):
    """Returns after the redraw, which the page puts off by 150 ms. Its timers fire in order."""
    page.set_viewport_size(size)
    page.wait_for_function("width => innerWidth === width", arg=size["width"])
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 200)))")


def opened(page, name):
    """Follows the overview's link. Other metrics are closed, so that they cost nothing."""
    for other in page.locator(f".metric[open]:not(#metric-{name}) > summary").element_handles():
        other.evaluate("summary => summary.click()")
    page.click(f"#overview h3 a[href='#metric-{name}']")
    page.wait_for_selector(f"#metric-{name}.drawn")
    return page.locator(f"#metric-{name}")


def lines(chart, kind="level"):
    data = chart.locator(".plot").evaluate("plot => plot.data")
    return [each for each in data if each.get("legendgroup") == kind]


def words(locator):
    return " ".join(locator.inner_text().split())


def live_page(config):
    with Ledger(config) as ledger:
        return render_page(ledger, live=True)


@contextmanager
def serving(pages):
    """Serves the last of these pages, with the headers that `serve` gives."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Cache-Control", "no-cache")
            self.send_header("ETag", f'W/"{len(pages)}"')
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(pages[-1].encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
