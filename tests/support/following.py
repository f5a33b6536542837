"""Follows an input of which a file cannot be read at first."""

import threading

import pytest

from hushtally.pipelines.follow import follow
from hushtally.runners.arguments import split_arguments
from hushtally.runs.prepare import Request
from tests.support.deployment import day


def follow_past_a_refusal(site, caplog, refuse):
    """`refuse` gets a MonkeyPatch, which is undone when the stream first pauses."""
    spent = []

    class Stopping(threading.Event):
        def wait(self, timeout=None):
            spent.append(site.spent())
            patch.undo()
            if len(spent) == 2:
                self.set()

    with pytest.MonkeyPatch.context() as patch:
        refuse(patch)
        request = Request(inputs=[str(site.incoming)], until=day(1), live=True)
        follow(lambda: site.config, request, split_arguments([])[1], Stopping())
    assert spent == [0, 0.1]
    assert "will be retried): cannot read" in caplog.text
