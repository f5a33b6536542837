"""Flink's workers open a delivery, with a key that the job does not carry."""

import pytest

from hushtally.ingest.report_files import write_batches
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import START, answers, day
from tests.support.scripted_relay import DIRECT, RelayedSite, scripted_relay

pytestmark = pytest.mark.engines


def test_flink_opens_deliveries_beside_direct_reports(tmp_path, flink, ledger_lines):
    with scripted_relay() as script:
        site = RelayedSite(tmp_path, script.url, top=ledger_lines, more=DIRECT)
        pages = site.crowded(START, [0] * 9000 + [2]) + site.sealed(day(1), [1])
        site.offer(script, START, pages)
        write_batches(str(site.incoming / "0.pb"), [answers(START, 0, 1, 1)])
        outcome = site.run(1, *flink.options, inputs=[str(site.incoming)])
    assert site.release(START).cells.tolist() == [[9000, 0, 1]]
    assert outcome.read_counts.rejected == {"bad_envelope": 1}
    with Ledger(site.config) as ledger:
        assert ledger.release(("crashed", START, 0)).cells.tolist() == [[1, 2]]
