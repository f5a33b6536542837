"""A project with direct and relayed metrics, and its relay. It was written in /tmp/app.

Four devices, one for each client library, reported on days 1 to 3. On day 1 they sent only the
lasting metrics. Days 1 and 2 are published, and `features` ran out of budget after one window. The
URL in `notified-url.txt` was told of a stall, and answered 503 when told of the withheld window.
The relay stopped on day 3, with that day's crowds open. The key and the token protect nothing.
"""

import csv
import json
import sqlite3
from contextlib import closing

import pytest

from hushtally import load_config
from hushtally.base.times import DAY
from hushtally.database.notifications import ledger_id, unsent
from hushtally.deliveries.keeping import kept_files
from hushtally.errors import HushtallyError
from hushtally.notify.recipients import Recipient
from hushtally.privacy.ledger import Ledger
from hushtally.relay.store import Store
from tests.support.batch_site import files_in
from tests.support.deployment import day
from tests.support.invoking import invoke
from tests.support.relays import LocalRelay

RELAYED = ("crashed", "theme", "startup_ms")


@pytest.fixture
def path(v3):
    """The configuration, without `notify`, whose findings depend on today's date."""
    path = v3 / "hushtally.toml"
    path.write_text(path.read_text().replace('notify = "env:TEST_NOTIFY"\n', ""))
    return path


@pytest.fixture
def relay(v3, path):
    """The stored relay, at the time when it stopped, and on a free port."""
    url = load_config(path).relay("partner").url
    with LocalRelay(v3 / "relay", day(2) + 7 * 3600, project="another") as relay:
        path.write_text(path.read_text().replace(url, relay.url.replace("another", "app")))
        yield relay


def counts(path, metric, date):
    flags = ("--metric", metric, "--from", date, "--format", "csv")
    rows = csv.DictReader(invoke("query", path, *flags).stdout.splitlines())
    found = {(row["segment"], row["value"]): round(float(row["raw_count"])) for row in rows}
    return {key: count for key, count in found.items() if count}


def test_results_are_published_again_byte_for_byte_and_free(v3, path, relay):
    invoke("run", path, v3 / "reports", "--to", "2026-01-03")
    assert len(list(v3.glob("releases/*/*.json"))) == 9
    assert files_in(v3 / "releases") == files_in(v3 / "published")
    budgets = json.loads(invoke("budget", path, "--format", "json").stdout)
    for now, then in zip(budgets, json.loads((v3 / "budget.json").read_text()), strict=True):
        assert (now["budget"], now["lifetime_spend"]) == (then["budget"], then["lifetime_spend"])


def test_every_noisy_tally_decodes_to_the_same_unbiased_estimates(v3, path):
    def estimates(text):
        rows = csv.DictReader(text.splitlines())
        return {(r["metric"], r["segment"], r["value"]): float(r["raw_count"]) for r in rows}

    then = estimates((v3 / "rollup.csv").read_text())
    assert {metric for metric, _, _ in then} == {"shell", "features", *RELAYED}
    now = invoke("query", path, "--rollup", "2d", "--format", "csv").stdout
    assert estimates(now) == pytest.approx(then, abs=1e-3)


def test_the_ledger_knows_what_a_recipient_has_not_been_told(v3, path):
    recipient = Recipient(1, (v3 / "notified-url.txt").read_text().strip())
    with Ledger(load_config(path)) as ledger, ledger.transaction() as connection:
        stalled, withheld = unsent(connection, 0)
        assert unsent(connection, 0, recipient.key(ledger_id(connection))) == [withheld]
    assert stalled.sentence.startswith("Releases have stalled")
    assert withheld.name == f"withheld features {day(1)} 0"


def test_the_ledger_still_refuses_another_key(v3, path):
    old = load_config(path).relay("partner").written_key
    new = invoke("relay", "keygen", v3 / "new.key").stdout.strip()
    path.write_text(path.read_text().replace(old, new).replace("test-only.key", "new.key"))
    assert f'Put back "{old}"' in invoke("init", path, exit_code=2).stderr


def test_the_relays_open_crowds_are_delivered_with_each_post_and_released(v3, path, relay):
    relay.move_to(day(3) + DAY // 2)
    invoke("run", path, v3 / "reports", "--to", "2026-01-04", exit_code=3)
    assert counts(path, "theme", "2026-01-03") == {("", "dark"): 4}
    assert counts(path, "crashed", "2026-01-03") == {("1.4", "yes"): 4, ("", "yes"): 4}
    with Ledger(load_config(path)) as ledger:
        assert all(day(2) in ledger.current_revisions(each) for each in ("shell", *RELAYED))


@pytest.mark.parametrize("source", ["operator", "relay"])
def test_either_copy_of_a_delivery_is_enough_for_a_revision(v3, path, relay, source):
    kept = files_in(v3 / "state/deliveries")
    assert set(kept_files(load_config(path)).values()) == {
        (metric, day(number)) for metric in RELAYED for number in (0, 1)
    }
    others = "relay/projects/app/*.pages" if source == "operator" else "state/deliveries/*"
    for file in v3.glob(others):
        file.unlink()
    flags = ("--revision", "1", "--from", "2026-01-02", "--to", "2026-01-03")
    invoke("run", path, v3 / "reports", *flags, exit_code=3)
    with Ledger(load_config(path)) as ledger:
        assert [ledger.current_revisions(each)[day(1)] for each in RELAYED] == [1, 1, 1]
    assert counts(path, "theme", "2026-01-02") == {("", "dark"): 4}
    now = files_in(v3 / "state/deliveries")
    assert (len(now), now.items() <= kept.items()) == (6 if source == "operator" else 3, True)


def test_a_relay_names_its_format_and_refuses_a_later_one(v3):
    project = v3 / "relay/projects/app"
    with closing(sqlite3.connect(project / "crowds.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("PRAGMA user_version = 1000")
    with pytest.raises(HushtallyError, match="written by a later version"):
        Store(project)


@pytest.mark.parametrize("route", ["direct", "relayed"])
def test_a_manifest_keeps_every_key_that_shipped_apps_read(v3, path, route):
    then = json.loads((v3 / f"manifest-{route}.json").read_text())
    chosen = (f"--metric={name}" for name in then["metrics"])
    now = json.loads(invoke("manifest", path, *chosen).stdout)
    assert now.get("relay") == then.get("relay")
    for name, entry in then["metrics"].items():
        assert {key: now["metrics"][name][key] for key in entry} == entry
