from hushtally.ingest.screening import screen
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import answers, day, deploy


def test_a_wholly_bad_batch_is_kept_as_it_came_and_a_mixed_one_without_its_good_reports(tmp_path):
    flood, batches = answers(day(0), *[7] * 200), Batches()
    batches.add(flood, Origin())
    batches.add(answers(day(0), 1, *[9] * 150), Origin())
    screened = screen(deploy(tmp_path), batches)
    (rejection,) = screened.rejections
    whole, rest = rejection.batches
    assert (rejection.count, whole, screened.read_counts.accepted.total()) == (350, flood, 1)
    assert [report.index for report in ReportBatch.FromString(rest).reports] == [9] * 150
