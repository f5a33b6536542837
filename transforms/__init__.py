"""Beam transforms from serialized batches to published results.

    batches | ParseReports | TallyReports | LaplaceRelease | DecodeTallies | PublishResults

All take bounded and unbounded input. Windows are the metrics' own, not Beam's: every
PCollection stays in the global window. Only what comes after LaplaceRelease is safe to publish.
"""

from hushtally.privacy.release import Release
from hushtally.privacy.tally import Reports, Tally
from hushtally.results.model import Result
from hushtally.runners.launch import new_pipeline, run_to_end
from hushtally.transforms.archive import ArchiveBatches
from hushtally.transforms.decode import DecodeRappor, DecodeTallies, UnbiasRandomizedResponse
from hushtally.transforms.parse import ParseReports
from hushtally.transforms.publish import PublishResults
from hushtally.transforms.read import ReadBatches
from hushtally.transforms.release import LaplaceRelease
from hushtally.transforms.tally import TallyReports

__all__ = [
    "ArchiveBatches",
    "DecodeRappor",
    "DecodeTallies",
    "LaplaceRelease",
    "ParseReports",
    "PublishResults",
    "ReadBatches",
    "Release",
    "Reports",
    "Result",
    "Tally",
    "TallyReports",
    "UnbiasRandomizedResponse",
    "new_pipeline",
    "run_to_end",
]
