"""A metric whose tally and noise change in mid-life, through `run` and `query`."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hushtally import load_config
from hushtally.base.times import format_time
from hushtally.errors import ConfigError
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.queries.rollup import rolled_up
from tests.support.batch_site import files_in
from tests.support.deployment import day, deploy, write_config
from tests.support.drafts import charge
from tests.support.invoking import invoke

WORDS = [f"w{number}" for number in range(40)]
HASHED = f"local_epsilon = 3\ncandidates = {WORDS}"
MECHANISMS = {
    "unary_encoding": f"local_epsilon = 3\nvalues = {WORDS}",
    "local_hashing": f"{HASHED}\ncohorts = 128",
    "count_mean_sketch": f"{HASHED}\nrows = 64\ncolumns = 32",
    "rappor": f"candidates = {WORDS}\nbits = 32\ncohorts = 32\nf = 0.2\np = 0.2\nq = 0.8",
    "heavy_hitters": "local_epsilon = 4\nmax_length = 3\nthreshold = 0.1\ncohorts = 32",
}
SHARES = np.array([0.5, 0.3, 0.2])


def configure(folder, name, is_changed):
    metric = f'[metrics.m]\nmechanism = "{name}"\n{MECHANISMS[name]}\nsegments = ["a", "b"]\n'
    metric += 'budget = "app"\nrelease_epsilon = 1\n' + 'tally = "least_noise"' * is_changed
    return write_config(
        folder, budget="epsilon = 1000" + "\ndelta = 1e-6" * is_changed, more=metric
    )


def test_old_releases_keep_their_bytes_and_roll_up_with_new_ones(tmp_path):
    (tmp_path / "people.csv").write_text("value,count\nw0,5\nw1,3\nw2,2\n")
    path, before = configure(tmp_path, "local_hashing", False), {}
    invoke("init", path)
    for number in range(2):
        flags = ("--population", tmp_path / "people.csv", "--clients", 20_000, "--seed", number)
        out = ("--at", format_time(day(number)), "--out", tmp_path / f"in/{number}.pb")
        invoke("simulate", path, "--metric", "m", *flags, *out)
        invoke("run", path, tmp_path / "in", "--to", format_time(day(number + 1)))
        if not number:
            before = files_in(tmp_path / "releases")
            invoke("budget", configure(tmp_path, "local_hashing", True), "--apply")
            (tmp_path / "releases/m/20260101T000000Z.csv").unlink()
    assert before.items() <= files_in(tmp_path / "releases").items()

    def query(*flags):
        return json.loads(invoke("query", path, "--metric", "m", "--format", "json", *flags).stdout)

    kinds = [(e["guarantee"]["tally"].split(":")[0], e["guarantee"]["noise"]) for e in query()]
    assert kinds == [("counted", "laplace"), ("list", "gaussian")]
    (both,) = query("--rollup", "2d")
    assert (both["guarantee"]["tally"], both["guarantee"]["noise"]) == ("mixed", "mixed")
    for row, share in zip(both["estimates"], SHARES, strict=False):
        assert abs(row["raw_count"] - 40_000 * share) < 6 * row["std_error"] + 600 < 6000

    path.write_text(path.read_text().replace("'w39'", "'other'").replace("least_noise", "open"))
    assert "candidates: changed" in invoke("budget", path, exit_code=2).stderr


@pytest.mark.parametrize("name", MECHANISMS)
@pytest.mark.slow
def test_a_rollups_intervals_hold_across_the_change(tmp_path, name):
    random, spans = np.random.default_rng(1), 12
    before, after = (load_config(configure(tmp_path, name, each)) for each in (False, True))
    old = before.metric("m")  # as a ledger may hold it
    old = replace(old, mechanism=old.mechanism.with_tally(PLAIN))
    before = replace(before, metrics={**before.metrics, "m": old})
    Ledger.create(before)
    fleets = random.choice(3, (spans, 2, 10_000), p=SHARES)
    truths = [2 * np.bincount(held.ravel()) for held in fleets]
    for second, config in enumerate((before, after)):
        with Ledger(config) as ledger:
            ledger.enroll(apply=True)
            metric = ledger.config.metrics["m"]
        for span, held in enumerate(fleets):
            number, cells = 2 * span + second, np.zeros(metric.shape, np.int64)
            # The same clients come back, with the noise that they remember.
            coins = SimulatedCoins(random, np.random.default_rng([2, span]))
            for own, part in zip(held, cells, strict=True):
                metric.mechanism.tally(metric.mechanism.encode(WORDS[:3], own, coins), part)

            def seeded(exact, scale, draw=random.normal if metric.rho else random.laplace):
                return exact + draw(0, scale, exact.shape).round().astype(np.int64)

            with Ledger(config) as ledger:
                ledger.charge([draft(metric, Tally("m", day(number), cells), sampler=seeded)], 0)
    with Ledger(after) as ledger:
        results = list(rolled_up(ledger, ledger.config.metrics["m"], day(2) - day(0)))
    errors = [
        (row.raw_count - truth[int(row.value[1:])]) / row.std_error
        for result, truth in zip(results, truths, strict=True)
        for row in result.estimates
        if not row.segment and row.value in WORDS[:3]
    ]
    assert len(errors) == 3 * spans
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 1.35
    assert not [each for result in results for each in result.warnings if "honest" in each]


def test_totals_are_left_out_where_the_settings_have_changed_since(tmp_path):
    config = deploy(tmp_path)
    with Ledger(config) as ledger:
        for number, epsilon in enumerate(["4", None, None, None]):
            charge(ledger, number, epsilon=epsilon)
        rollups = rolled_up(ledger, ledger.config.metrics["crashed"], day(2) - day(0))
        assert [len(each.guarantee.totals) for each in rollups] == [0, 3]


def test_a_list_that_another_job_fixed_is_never_read_as_ones_own(tmp_path):
    path = configure(tmp_path, "local_hashing", True)
    fixing = path.read_text().replace("'w0'", "'x'")
    path.write_text(path.read_text().replace("least_noise", "open"))
    Ledger.create(load_config(path))
    with Ledger(load_config(path)) as reader:
        path.write_text(fixing)
        with Ledger(load_config(path)) as job:
            job.enroll()
            assert charge(job, 0, metric="m").tally.fixes_list
        with pytest.raises(ConfigError, match="candidates: changed"):
            reader.release(("m", day(0), 0))
