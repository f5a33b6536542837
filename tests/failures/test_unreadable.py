"""What cannot be read stops a release with a message, and is never taken to be absent."""

import errno
import io
import os

import pytest

from hushtally.errors import InputError
from tests.support.batch_site import Site
from tests.support.deployment import answers, day
from tests.support.following import follow_past_a_refusal


def refuse(patch, module, name, part):
    """Modes would not stop root, as which the tests may run."""
    original = getattr(module, name)

    def refusing(path, *arguments, **options):
        if part in str(path):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return original(path, *arguments, **options)

    patch.setattr(module, name, refusing)


def test_a_stream_tries_a_report_file_again(tmp_path, caplog):
    site = Site(tmp_path, days=1)
    follow_past_a_refusal(site, caplog, lambda patch: refuse(patch, io, "open", "0.pb"))


@pytest.mark.parametrize("name", ["files-", "collectors-"])
def test_state_that_cannot_be_read_is_not_forgotten(tmp_path, monkeypatch, name):
    site = Site(tmp_path, days=2)
    refuse(monkeypatch, io, "open", f"state/{name}")
    refuse(monkeypatch, os, "lstat", f"state/{name}")
    with pytest.raises(InputError, match=f"cannot read .*{name}.*Permission denied"):
        site.run(2)
    assert site.spent() == 0


def test_a_pattern_does_not_pass_over_a_folder_that_cannot_be_listed(tmp_path, monkeypatch):
    site = Site(tmp_path)
    for folder in ("open", "shut"):
        site.deliver(f"{folder}/a.pb", answers(day(0), 1))
    for name in ("listdir", "scandir"):
        refuse(monkeypatch, os, name, "/shut")
    with pytest.raises(InputError, match=r"cannot read .*shut: Permission denied"):
        site.run(1, inputs=[f"{site.incoming}/*/*.pb"])
