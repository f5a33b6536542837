"""Whatever happens to a run, a window ends with one charge and the same bytes."""

import signal
import subprocess
import sys

import pytest

from tests.support.batch_site import Site
from tests.support.deployment import answers, day

# A run whose noise is always 7, and which is killed as soon as the named function first returns.
DOOMED = """
import os, pkgutil, signal, sys
from hushtally.config.load import load_config
from hushtally.pipelines.batch import run
from hushtally.runs.prepare import Request

config, incoming, until, owner, name = sys.argv[1:]
owner = pkgutil.resolve_name(owner)
original = getattr(owner, name)

def then_die(*arguments, **options):
    original(*arguments, **options)
    if name != "replace" or str(arguments[1]).endswith(".csv"):
        os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, then_die)
request = Request(inputs=[incoming], until=int(until))
run(load_config(config), request, sampler=lambda cells, scale: cells + 7)
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The output of two days, by the amount of noise."""
    outputs = {}
    for noise in (0, 7):
        site = Site(tmp_path_factory.mktemp("undisturbed"), days=2)
        site.run(2, sampler=lambda cells, scale, noise=noise: cells + noise)
        outputs[noise] = site.output()
    assert outputs[0] != outputs[7]
    return outputs


def test_a_rerun_changes_nothing_and_rewrites_what_is_missing(tmp_path):
    site = Site(tmp_path, days=2)
    site.run(2, sampler=None)
    first = site.output()
    (tmp_path / "releases/crashed/20260101T000000Z.csv").unlink()
    (tmp_path / "releases/crashed/20260102T000000Z.json").unlink()
    for since in (None, day(0)):
        assert site.run(2, since=since).released == []
        assert (site.output(), site.spent()) == (first, 0.2)


def test_repeated_bundles(tmp_path, undisturbed):
    site = Site(tmp_path, days=2)
    site.run(2, "--direct_runner_bundle_repeat=1")
    assert (site.output(), site.spent()) == (undisturbed[0], 0.2)


@pytest.mark.parametrize(
    ("owner", "name", "spent", "noise"),
    [
        ("hushtally.privacy.release", "narrowed", 0, 0),
        ("hushtally.privacy.ledger.account:Account", "save", 0, 0),
        ("hushtally.privacy.ledger:Ledger", "charge", 0.2, 7),
        ("os", "replace", 0.2, 7),
    ],
    ids=["before the charge", "inside its transaction", "after it", "while publishing"],
)
@pytest.mark.slow
def test_a_kill(tmp_path, undisturbed, owner, name, spent, noise):
    site = Site(tmp_path, days=2)
    arguments = map(str, (site.config_path, site.incoming, day(2), owner, name))
    child = subprocess.run([sys.executable, "-c", DOOMED, *arguments], check=False)
    assert child.returncode == -signal.SIGKILL
    assert site.spent() == spent
    assert bool(site.output()) == (name == "replace")
    site.run(2)
    # The files that were still waiting for their names stay behind, hidden.
    visible = {path: content for path, content in site.output().items() if "/." not in path}
    assert (visible, site.spent()) == (undisturbed[noise], 0.2)
    assert set(site.output().values()) == set(visible.values())


# Each waits with its noise drawn until the other has got as far, so both try to charge.
RIVAL = """
import pathlib, sys, time
from hushtally.config.load import load_config
from hushtally.pipelines.batch import run
from hushtally.runs.prepare import Request

folder, until, noise = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])

def sampler(cells, scale):
    (folder / f"{noise}.ready").touch()
    for _ in range(12_000):
        if len(list(folder.glob("*.ready"))) == 2:
            return cells + noise
        time.sleep(0.01)
    raise TimeoutError

request = Request(inputs=[str(folder / "incoming")], until=until)
run(load_config(folder / "hushtally.toml"), request, sampler=sampler)
"""


@pytest.mark.slow
def test_two_rival_processes(tmp_path, undisturbed):
    site = Site(tmp_path, days=2)
    command = [sys.executable, "-c", RIVAL, str(tmp_path), str(day(2))]
    rivals = [subprocess.Popen([*command, str(noise)]) for noise in undisturbed]
    assert [rival.wait() for rival in rivals] == [0, 0]
    assert site.output() in undisturbed.values()
    assert site.spent() == 0.2


def test_a_batch_counts_once_however_often_it_comes(tmp_path):
    site = Site(tmp_path)
    twice, no_id = answers(day(0), 1, batch_id=b"x"), answers(day(0), *[1] * 100, batch_id=b"")
    site.deliver("a.tfrecord", twice, twice, no_id, no_id)
    site.deliver("b.pb.gz", answers(day(0), 1, batch_id=b"x", received=day(1)))
    site.deliver("c.pb", answers(day(0), *[0] * 10, batch_id=b"x"))
    outcome = site.run(1, inputs=[str(site.incoming), str(site.incoming / "a.tfrecord")])
    assert site.result(0)["noisy_total"] == 1 + 10 + 200
    assert outcome.read_counts.duplicate_batches == 2


def test_a_copy_that_comes_after_an_earlier_run_counts_once(tmp_path):
    site, batch = Site(tmp_path, days=1), answers(day(1), 1, 1)
    site.deliver("early.pb", batch)
    site.run(1)
    site.deliver("again.pb", batch)
    site.run(2)
    assert site.result(1)["noisy_total"] == 2
