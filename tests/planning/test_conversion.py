"""`plan --fit --relay`, and the converter under it."""

import base64
import tomllib

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.planning.conversion import KEY_TO_FILL_IN, load_draft, relayed_text
from hushtally.planning.fit import fit
from hushtally.planning.relaying import relayed_metrics
from hushtally.wire.envelopes import point_of
from tests.support.invoking import invoke

KEY = base64.b64encode(point_of(ec.derive_private_key(7, ec.SECP256R1()).public_key())).decode()
TOP = """# Our tool, café edition.
start = 2026-01-05
window = "7d"
local_epsilon = 2
expected_reports = 20_000

# About the budget.
[budgets.app]
epsilon = 8
delta = 1e-6
per = "365d"
"""
METRICS = """
# About the shell.
[metrics.shell]  # a setting
mechanism = "subset_selection"
values = ["bash", "zsh", "fish"]
optional = true
lasting = true
one_in = 4
local_epsilon = 3

# About the experiment.
[metrics.experiment]
mechanism = "unary_encoding"
fields = { arm = ["a", "b"], converted = ["no", "yes"] }
default = { arm = "a", converted = "no" }
fixed = ["arm"]

[metrics.commands]
mechanism = "sampled_flags"
values = ["build", "test", "run", "fmt", "lint", "init", "add", "remove", "update", "doc"]
optional = true

[metrics.plugins]
mechanism = "set_hashing"
candidates = "plugins.txt"
max_items = 2
cohorts = 64
default = []
tally = "least_noise"

[metrics.host]
mechanism = "rappor"
bits = 32
hashes = 2
cohorts = 16
f = 0.25
p = 0.25
q = 0.75
candidates = ["a.example", "b.example"]
default = "unknown"

[metrics.build_ms]
mechanism = "histogram"
edges = [0, 10, 100]
optional = true

[metrics.runs]
mechanism = "histogram"
edges = [0, 1, 5]
default = 0
# The end.
"""
FEW = METRICS.split("# About the experiment")[0]


def written(folder, text):
    (folder / "plugins.txt").write_text("git\ndocker\nrust\n")
    (path := folder / "tool.toml").write_bytes(text.encode())
    return path


def converted(path):
    """Replaces the file, with its key filled in, and returns the text and the notes."""
    result = fit(str(path), load_config(path, bounded=False), None, 0.01, relay=True)
    path.write_bytes(result.text.replace(KEY_TO_FILL_IN, KEY).encode())
    return result.text, " ".join(result.notes)


def test_each_kind_of_question_gets_its_relayed_form(tmp_path):
    text, notes = converted(path := written(tmp_path, TOP + METRICS))
    new = load_config(path).metrics
    assert {name: (each.mechanism.name, each.default) for name, each in new.items()} == {
        "shell": ("randomized_response", "none"),
        "experiment": ("randomized_response", "a|no"),
        "commands": ("padded_set", ""),
        "plugins": ("padded_set", ""),
        "host": ("randomized_response", "unknown"),
        "build_ms": ("histogram", "none"),
        "runs": ("histogram", "0.0"),
    }
    for each in new.values():
        assert (each.mechanism.relay, each.mechanism.local_epsilon) == ("partner", 8)
        assert (each.optional, each.mechanism.one_in, each.earlier) == (False, 1, ())
    assert new["shell"].mechanism.lasting
    assert new["host"].mechanism.values == ("a.example", "b.example", "unknown")
    assert [new[name].mechanism.max_items for name in ("commands", "plugins")] == [8, 2]
    assert 'values = "plugins.txt"' in text
    assert "# About the budget.\n[budgets.app]" in text
    assert "# About the experiment.\n[metrics.experiment]" in text
    for note in ("fill in [relays.partner]", "candidates of plugins, host", "`max_items` of comm"):
        assert note in notes
    invoke("manifest", path)
    assert converted(path)[0] == text.replace(KEY_TO_FILL_IN, KEY)


def test_the_table_to_fill_in_does_not_load_until_it_is(tmp_path):
    invoke("init", path := written(tmp_path, TOP + FEW))
    result = invoke("plan", path, "--clients", 20_000, "--fit", "--relay")
    assert "cannot be used" not in result.stderr
    assert "fill in [relays.partner]" in result.stderr
    with pytest.raises(ConfigError, match="relay keygen"):
        load_config(path, text=result.stdout)
    assert load_config(path, text=result.stdout.replace(KEY_TO_FILL_IN, KEY)).relays


@pytest.mark.parametrize("budget", ["", 'per = "30d"', "delta = 1e-7"])
def test_the_budget_renews_and_has_a_delta(tmp_path, budget):
    top = TOP.split("delta")[0] + budget
    metrics = METRICS.replace("mechanism =", "release_epsilon = 0.01\nmechanism =")
    config = load_config(path := written(tmp_path, top + metrics))
    new = load_draft(str(path), relayed_text(top + metrics, config))
    terms = new.budgets["app"]
    assert (terms.per, float(terms.delta)) == (
        86400 * (30 if "per" in budget else 365),
        1e-7 if "delta" in budget else 1e-6,
    )
    for name, each in relayed_metrics(config.metrics, "partner")[0].items():
        assert each.mechanism.fingerprint == new.metrics[name].mechanism.fingerprint
        assert each.release_epsilon == new.metrics[name].release_epsilon


def test_a_ledger_keeps_its_generations(tmp_path):
    invoke("init", path := written(tmp_path, TOP + METRICS))
    old = load_config(path).metrics
    assert "keeps the history" in converted(path)[1]
    for name, each in load_config(path).metrics.items():
        assert [e.mechanism.fingerprint for e in each.earlier] == [old[name].mechanism.fingerprint]
    invoke("budget", path)


def test_the_bound_on_a_device_is_kept(tmp_path):
    _, notes = converted(path := written(tmp_path, "device_epsilon = 900\n" + TOP + METRICS))
    config = load_config(path)
    assert config.device_epsilon == 900
    assert any(each.mechanism.one_in > 1 for each in config.metrics.values())
    assert "`device_epsilon` is kept" in notes


@pytest.mark.parametrize(
    "metrics",
    [
        '[metrics]\nm = { mechanism = "local_hashing", candidates = ["a", "b"], cohorts = 64 }\n',
        '[metrics]\nm.mechanism = "unary_encoding"\nm.values = ["a", "b"]\nm.optional = true\n',
        '[metrics.m]\r\nmechanism = "randomized_response"\r\nvalues = ["a", "b"] # no end',
        '[metrics.m]\nmechanism = "subset_selection"\nfields.a = ["x"]\nfields.b = ["y", "z"]\n',
        '[metrics.m]\nmechanism = "subset_selection"\n[metrics.m.fields]\na=["x"]\nb=["y", "z"]\n',
    ],
    ids=["inline", "dotted", "windows", "dotted fields", "split"],
)
def test_any_way_to_write_a_metric(tmp_path, metrics):
    invoke("init", path := written(tmp_path, "\ufeff" + TOP + metrics))
    converted(path)
    assert [each.relay for each in load_config(path).metrics["m"].mechanisms] == ["partner", ""]


def test_an_existing_relay_and_its_metrics_stay(tmp_path):
    more = f"""[metrics.done]\nmechanism = "randomized_response"\nvalues = ["a", "b"]
    relay = "friend"\n[relays.friend]\nurl = "https://relay.example.org/t"\npublic_key = "{KEY}"
    private_key = "env:KEY"\ntoken = "env:TOKEN"\n"""
    text, _ = converted(path := written(tmp_path, TOP + METRICS + more))
    assert list(tomllib.loads(text)["relays"]) == ["friend"]
    new = {name: each.mechanism for name, each in load_config(path).metrics.items()}
    assert {each.relay for each in new.values()} == {"friend"}
    assert (new["done"].local_epsilon, new["shell"].local_epsilon) == (2, 8)


def test_one_message_names_all_that_cannot_be_converted(tmp_path):
    metrics = """[metrics.mean]\nmechanism = "one_bit_mean"\nmaximum = 9
    [metrics.often]\nmechanism = "randomized_response"\nvalues = ["a", "b"]
    max_reports_per_client = 3
    [metrics.table]\nmechanism = "subset_selection"\nfields = { a = ["x"], b = ["y", "z"] }
    optional = true\n"""
    path = written(tmp_path, TOP + METRICS + metrics)
    result = invoke("plan", path, "--fit", "--relay", exit_code=2)
    assert not result.stdout
    for cause in ('mechanism = "histogram"', "often.max_reports_per_client", "table.optional"):
        assert cause in result.stderr
    assert "give CONFIG and --fit" in invoke("plan", path, "--relay", exit_code=2).stderr
