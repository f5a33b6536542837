"""Slips that would freeze half a window or reset the ledger."""

import shutil
from dataclasses import replace

import pytest

from hushtally import storage
from hushtally.config.load import load_config
from hushtally.errors import InputError, LedgerError, LedgerUnavailableError
from hushtally.inputs.input_files import list_inputs
from hushtally.pipelines import batch
from hushtally.privacy.ledger import Ledger
from hushtally.results.decode import decode
from hushtally.results.publishing import publish
from hushtally.runs.prepare import Request
from tests.support.batch_site import Site
from tests.support.deployment import answers, day, deploy, write_config
from tests.support.drafts import charge
from tests.support.invoking import invoke


def test_a_link_counts_by_its_own_ending(tmp_path):
    (tmp_path / "blob").write_bytes(answers(day(0), 1))
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.pb").symlink_to(tmp_path / "blob")
    outcome = batch.run(deploy(tmp_path), Request(inputs=[str(tmp_path / "in")], until=day(1)))
    assert outcome.read_counts.accepted.total() == 1


def test_a_revision_refuses_part_of_its_input_and_init_an_emptied_ledger(tmp_path):
    config, first, late = deploy(tmp_path), tmp_path / "first.pb", tmp_path / "late.pb"
    first.write_bytes(answers(day(0), 1))
    late.write_bytes(answers(day(0), 0))
    batch.run(config, Request(inputs=[str(first)], until=day(1)))
    with pytest.raises(InputError, match=r"first\.pb"):
        batch.run(config, Request(inputs=[str(late)], since=day(0), until=day(1), revision=1))

    (tmp_path / "ledger.db").write_bytes(b"")
    done = invoke("init", tmp_path / "hushtally.toml", exit_code=1)
    assert "spend their budget again" in done.stderr


def test_a_file_and_a_link_to_it_are_listed_once_and_a_bad_link_is_named(tmp_path):
    (tmp_path / "reports.2026-01-01.pb").write_bytes(answers(day(0), 1, batch_id=b""))
    (tmp_path / "latest.PB").symlink_to("reports.2026-01-01.pb")
    assert len(list_inputs([str(tmp_path)])) == 1
    for target in ("gone.pb", "bad.pb"):
        (tmp_path / "bad.pb").unlink(missing_ok=True)
        (tmp_path / "bad.pb").symlink_to(target)
        with pytest.raises(InputError, match=r"cannot read .*bad\.pb"):
            list_inputs([str(tmp_path)])


@pytest.mark.parametrize("top", ["", 'complete_through = "incoming/COMPLETE"'])
def test_a_collector_vouches_only_for_its_whole_folder(tmp_path, top):
    site = Site(tmp_path, days=1, top=top)
    site.deliver("more.pb", answers(day(0), 1))
    (site.incoming / ".collector").mkdir()
    (site.incoming / "COMPLETE").write_text("2026-02-01")
    (tmp_path / "other").mkdir()
    for part in ["incoming/0.pb", *(["other"] if top else [])]:
        with pytest.raises(InputError, match="may hold reports"):
            site.run(1, inputs=[str(tmp_path / part)], allow_empty=True)
    assert site.spent() == 0
    site.run(1, inputs=[str(site.incoming / "*.pb")])
    assert site.result(0)["noisy_total"] == 4


def test_a_file_known_to_hold_a_due_window_cannot_be_left_out(tmp_path):
    site = Site(tmp_path, days=2)
    site.deliver("more.pb", answers(day(1), 1))
    site.run(1)
    site.config = replace(site.config, max_clock_skew=60)  # other rules, and the same memory
    part = [str(site.incoming / "1.pb")]
    site.run(1, inputs=part)
    with pytest.raises(InputError, match=r"more\.pb"):
        site.run(2, inputs=part)
    assert site.spent() == 0.1


def test_reports_that_new_rules_reject_are_reported_though_seen_before(tmp_path):
    site = Site(tmp_path, days=2)
    site.deliver("early.pb", answers(day(1), 1, 1, received=day(1) - 600))
    assert site.run(1).read_counts.rejected == {}
    site.config = replace(site.config, max_clock_skew=60)
    assert site.run(2).read_counts.rejected == {"time_ahead_of_arrival": 2}


@pytest.mark.parametrize("leaves_a_link", [False, True])
def test_a_renamed_folder_makes_no_report_late(tmp_path, leaves_a_link):
    site = Site(tmp_path, days=2)
    site.run(1)
    site.incoming = site.incoming.rename(tmp_path / "renamed")
    if leaves_a_link:
        (tmp_path / "incoming").symlink_to("renamed")
    assert site.run(2).read_counts.rejected == {}
    assert site.result(1)["noisy_total"] == 3


@pytest.mark.parametrize("revision", [0, 1])
def test_an_old_copy_of_the_ledger_draws_no_second_noise(tmp_path, revision):
    site = Site(tmp_path, days=2)
    site.run(1)
    shutil.copy(site.config.ledger, tmp_path / "copy")
    again = {"since": day(0), "revision": revision}
    site.run(2, **again)
    published = site.output()
    shutil.copy(tmp_path / "copy", site.config.ledger)
    with pytest.raises(LedgerError, match=f"{1 + revision} release.* 2026-01-02.*old copy"):
        site.run(2, **again)
    assert (site.output(), site.spent()) == (published, 0.1)


def test_what_only_an_overtaken_run_read_is_reported_as_late(tmp_path, monkeypatch):
    site = Site(tmp_path, days=1)
    site.deliver("late.pb", answers(day(0), 1, 1))
    execute = batch._execute

    def let_a_rival_go_first(*arguments):
        monkeypatch.undo()
        site.run(1, inputs=[str(site.incoming / "0.pb")])
        return execute(*arguments)

    monkeypatch.setattr(batch, "_execute", let_a_rival_go_first)
    outcome = site.run(1)
    assert (outcome.released, outcome.overtaken) == ([], [("crashed", day(0))])
    assert site.result(0)["noisy_total"] == 3
    assert site.run(1).read_counts.rejected == {"late": 2}


def test_a_writer_that_died_over_a_later_revision_is_undone(tmp_path, monkeypatch):
    site, write = Site(tmp_path, days=1), storage.write_all

    def let_a_revision_go_first_then_die(files):
        monkeypatch.undo()
        with Ledger(site.config) as ledger:
            publish(ledger, [decode(metric, charge(ledger, 0, fill=9, revision=1))])
        revised.update(site.output())
        write({path: content for path, content in files.items() if path.endswith(".csv")})
        raise LedgerUnavailableError("killed")  # the one error that ends the whole run

    revised, metric = {}, site.config.metrics["crashed"]
    monkeypatch.setattr(storage, "write_all", let_a_revision_go_first_then_die)
    with pytest.raises(LedgerUnavailableError):
        site.run(1)
    assert site.output() != revised
    site.run(1)
    assert site.output() == revised


@pytest.mark.parametrize("tighter", ['epsilon = 0.1\nper = "2d"', 'epsilon = 0.2\nper = "9d"'])
def test_a_dry_run_heeds_a_budget_that_was_just_tightened(tmp_path, tighter):
    site = Site(tmp_path, days=3, budget='epsilon = 0.2\nper = "1d"')
    site.run(1)
    site.config = load_config(write_config(tmp_path, budget=tighter))
    assert site.run(3, dry_run=True).preview.count("withhold") == 1
    assert len(site.run(3).withheld) == 1
