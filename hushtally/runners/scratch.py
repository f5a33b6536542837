"""A temporary folder for what the local engine would otherwise hold in memory, several times."""

import shutil
import tempfile
import weakref
from collections.abc import Callable

import apache_beam as beam

from hushtally.runners.engines import is_local

_removals = weakref.WeakKeyDictionary[beam.Pipeline, list[Callable[[], object]]]()


def scratch_folder(pipeline: beam.Pipeline) -> str | None:
    """A private folder that lasts as long as the pipeline. Other engines spill by themselves."""
    if not is_local(pipeline.runner):
        return None
    folder = tempfile.mkdtemp(prefix="hushtally-")
    removal = weakref.finalize(pipeline, shutil.rmtree, folder, ignore_errors=True)
    _removals.setdefault(pipeline, []).append(removal)
    return folder


def remove_scratch(pipeline: beam.Pipeline) -> None:
    """Removes the folders of a pipeline that has ended, without waiting for it to be collected."""
    for removal in _removals.pop(pipeline, []):
        removal()
