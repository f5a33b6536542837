"""One metric's failure to decode or publish never blocks another."""

import threading
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from hushtally.errors import OutputError
from hushtally.estimators.registry import estimator_for
from hushtally.pipelines import batch
from hushtally.pipelines.follow import follow
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from tests.support.deployment import day, deploy, hushtally

BROKEN = """
[metrics.broken]
mechanism = "unary_encoding"
values = ["a", "b"]
local_epsilon = 2
budget = "app"
release_epsilon = 0.1
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "in").mkdir()
    return deploy(tmp_path, more=BROKEN)


def request(folder, days):
    return Request(inputs=[str(folder / "in")], until=day(days), allow_empty=True)


def published(config, metric):
    return len(list(Path(config.output, metric).glob("*.json")))


def block_folder(config):
    Path(config.output).mkdir(exist_ok=True)
    Path(config.output, "broken").touch()


@pytest.mark.parametrize("error", [MemoryError, ZeroDivisionError])
def test_the_others_are_published_and_nothing_is_charged_twice(
    config, tmp_path, monkeypatch, error
):
    def fail(*_):
        raise error

    monkeypatch.setattr(type(estimator_for(config.metric("broken").mechanism)), "estimate", fail)
    for days in (1, 2):
        with pytest.raises(OutputError, match="could not publish broken"):
            batch.run(config, request(tmp_path, days))
        assert (published(config, "crashed"), published(config, "broken")) == (days, 0)
    with Ledger(config) as ledger:
        before = ledger.release(("broken", day(0), 0))
        monkeypatch.undo()
        assert not batch.run(config, request(tmp_path, 2)).released
        assert published(config, "broken") == len(ledger.history("broken")) == 2
        assert (ledger.release(("broken", day(0), 0)).cells == before.cells).all()


def test_run_names_a_metric_whose_folder_is_unwritable_and_exits_1(config, tmp_path):
    block_folder(config)
    done = hushtally(
        "run", tmp_path / "hushtally.toml", tmp_path / "in", "--to", "2026-01-03", "--allow-empty"
    )
    assert (done.returncode, published(config, "crashed")) == (1, 2)
    assert "could not publish broken: cannot write" in done.stderr
    assert "Traceback" not in done.stderr


def test_following_a_folder_goes_on_and_fails_when_it_is_stopped(config, tmp_path):
    block_folder(config)
    stopping = threading.Event()
    stopping.wait = lambda _: stopping.set()
    with pytest.raises(OutputError, match="could not publish broken"):
        follow(lambda: config, request(tmp_path, 2), PipelineOptions([]), stopping)
    assert published(config, "crashed") == 2
