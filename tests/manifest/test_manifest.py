"""`hushtally manifest`: what it writes, what it refuses, and its schema under a real validator."""

import json
import shutil

import pytest
from jsonschema import Draft202012Validator

from hushtally.config.load import load_config
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.registry import mechanism_names
from tests.support.deployment import ROOT, START, day, write_config
from tests.support.invoking import invoke

EXAMPLES = sorted(
    [*ROOT.glob("examples/*/*.toml"), *ROOT.glob("deploy/*/hushtally.toml")],
)
DERIVED = {
    "count_mean_sketch": {"rows": 256, "columns": 128},
    "d_bit_flip": {"buckets": 32, "d": 4},
    "hadamard_sketch": {"rows": 64, "columns": 4096},
    "heavy_hitters": {"cohorts": 256, "buckets": 56, "max_length": 16},
    "histogram": {"group_size": 8, "groups": 9, "bucket_subset_size": 8, "group_subset_size": 1},
    "local_hashing": {"cohorts": 256, "buckets": 56},
    "one_bit_mean": {"maximum": 360, "steps": 1, "gamma": 0.2},
    "padded_set": {"max_items": 3},
    "randomized_response": {},
    "rappor": dict(f=0.5, p=0.25, q=0.75, bits=32, hashes=2, cohorts=16, hash="python"),  # noqa: C408
    "sampled_flags": {},
    "set_hashing": {"cohorts": 32, "buckets": 225, "max_items": 4},
    "subset_selection": {"subset_size": 2},
    "unary_encoding": {},
}
FIELDS = 'fields = { os = ["mac", "linux"], crashed = ["no", "yes"] }\nfixed = []\n'


def metric(name, mechanism, keys):
    head = f'\n[metrics.{name}]\nmechanism = "{mechanism}"\nbudget = "app"\nrelease_epsilon = 1\n'
    return head + ("" if mechanism == "rappor" else "local_epsilon = 2\n") + keys + "\n"


def printed(*arguments):
    return json.loads(invoke("manifest", *arguments).stdout_bytes)


@pytest.fixture(scope="module")
def validator():
    schema = printed("--schema")
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    """Each mechanism's example, and a table."""
    keys = """fields = { version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }
    default = { version = "other", crashed = "no" }
    fixed = ["version"]"""
    more = 'default = "no"\n' + metric("table", "subset_selection", keys)
    path = write_config(tmp_path_factory.mktemp("table"), more=more)
    examples = {"table": printed(path)["metrics"]["table"]}
    for name in mechanism_names():
        [examples[name]] = printed(ROOT / f"examples/mechanisms/{name}.toml")["metrics"].values()
    return examples


def holding(entry):
    return {"format_version": 2, "device_epsilon": None, "metrics": {"m": entry}}


def test_a_whole_manifest(tmp_path, validator):
    more = """default = "no"
    end = 2026-01-03
    segments = ["1.4", "other"]
    other_segment = "other"
    [[metrics.crashed.earlier]]
    mechanism = "unary_encoding"
    values = ["no", "yes"]
    local_epsilon = 4"""
    result = invoke("manifest", write_config(tmp_path, more=more))
    entry = {
        "description": "",
        "mechanism": "randomized_response",
        "fingerprint": 3049017788,
        "start": START,
        "window": 86400,
        "lateness": 21600,
        "end": day(2),
        "epsilon": 2,
        "lifetime_epsilon": None,
        "identifies_device": False,
        "lasting": False,
        "one_in": 1,
        "possible_values": 2,
        "fixed": [],
        "segments": ["1.4", "other"],
        "other_segment": "other",
        "kind": "choice",
        "values": ["no", "yes"],
        "fields": [],
        "range": None,
        "default": "no",
        "optional": False,
        "parameters": {"local_epsilon": 2},
    }
    assert json.loads(result.stdout) == holding(entry) | {"metrics": {"crashed": entry}}
    assert result.stderr == ""
    assert [each.name for each in tmp_path.iterdir()] == ["hushtally.toml"]
    validator.validate(holding(entry))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_example_gives_a_valid_manifest_without_its_candidates(tmp_path, path, validator):
    for versions in path.parent.glob("versions.txt"):
        shutil.copy(versions, tmp_path)
    validator.validate(printed(shutil.copy(path, tmp_path)))


def test_the_starter_gives_a_valid_manifest(tmp_path, validator):
    invoke("init", tmp_path / "new.toml")
    validator.validate(printed(tmp_path / "new.toml"))


@pytest.mark.parametrize("name", mechanism_names())
def test_the_parameters_of_each_mechanism(name, entries):
    stated = entries[name]["parameters"].items()
    assert {k: v for k, v in stated if k not in ("local_epsilon", "edges")} == DERIVED[name]


def test_tables_sets_and_numbers_have_defaults_of_their_own_kind(tmp_path, validator):
    rates = "f = 0.5\np = 0.25\nq = 0.75\n"
    more = [
        'default = "no"',
        metric("table", "rappor", rates + FIELDS + 'default = { crashed = "no", os = "linux" }'),
        metric("basic", "rappor", rates + 'values = ["only"]\noptional = true'),
        metric("flags", "sampled_flags", 'values = ["b", "a"]\ndefault = ["a"]'),
        metric("items", "set_hashing", 'max_items = 1\noptional = true\ncandidates = "absent.txt"'),
        metric("count", "d_bit_flip", "buckets = 8\nd = 1\ndefault = 99"),
        metric("coarse", "histogram", "edges = [-1.5, 0, 1]\ndefault = 0"),
    ]
    manifest = printed(write_config(tmp_path, more="".join(more)))
    validator.validate(manifest)
    found = manifest["metrics"]
    assert list(found) == sorted(found)
    keys = ("kind", "values", "range", "default", "optional")
    assert {name: [each[key] for key in keys] for name, each in found.items()} == {
        "crashed": ["choice", ["no", "yes"], None, "no", False],
        "table": ["table", [], None, {"os": "linux", "crashed": "no"}, False],
        "basic": ["choice", ["only"], None, None, True],
        "flags": ["set", ["b", "a"], None, ["a"], False],
        "items": ["set", [], None, None, False],
        "count": ["number", [], [0, 8], 8, False],
        "coarse": ["number", [], [-1.5, 1], 0, False],
    }
    assert found["table"]["fields"] == [
        {"name": "os", "values": ["mac", "linux"]},
        {"name": "crashed", "values": ["no", "yes"]},
    ]
    assert [found["table"]["parameters"][key] for key in ("bits", "hashes", "cohorts")] == [4, 1, 1]
    assert [found["count"][key] for key in ("epsilon", "lifetime_epsilon")] == [1, 1]


def test_the_schema_requires_every_key_and_parameter_and_no_other(entries, validator):
    for name, entry in entries.items():
        parameters = entry["parameters"]
        for key in parameters:
            without = {each: parameters[each] for each in parameters.keys() - {key}}
            for bad in (without, parameters | {key: "1"}, parameters | {key: -1}):
                assert not validator.is_valid(holding(entry | {"parameters": bad})), (name, key)
        assert not validator.is_valid(holding(entry | {"parameters": parameters | {"other": 1}}))
    entry = entries["table"]
    for key in entry:
        assert not validator.is_valid(holding({each: entry[each] for each in entry.keys() - {key}}))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("subset_selection", {"mechanism": "unknown"}),
        ("subset_selection", {"mechanism": "unary_encoding"}),
        ("subset_selection", {"fingerprint": 2**32}),
        ("subset_selection", {"window": 0}),
        ("subset_selection", {"values": []}),
        ("subset_selection", {"values": ["a", "a"]}),
        ("subset_selection", {"default": None}),
        ("subset_selection", {"default": 1}),
        ("subset_selection", {"optional": True}),
        ("subset_selection", {"other_segment": "other"}),
        ("subset_selection", {"budget": "app"}),
        ("table", {"default": "other|no"}),
        ("table", {"fields": []}),
        ("sampled_flags", {"optional": True}),
        ("sampled_flags", {"values": []}),
        ("set_hashing", {"kind": "text", "optional": True}),
        ("histogram", {"range": None}),
        ("rappor", {"identifies_device": False}),
    ],
)
def test_the_schema_refuses_a_bad_metric(name, change, entries, validator):
    assert validator.is_valid(holding(entries[name]))
    assert not validator.is_valid(holding(entries[name] | change))


def test_the_schema_is_for_one_version(entries, validator):
    assert not validator.is_valid(holding(entries["table"]) | {"format_version": 1})


def test_every_metric_without_a_default_is_named(tmp_path, validator):
    more = metric("table", "subset_selection", FIELDS)
    path = write_config(tmp_path, more=more + metric("flags", "sampled_flags", 'values = ["a"]'))
    result = invoke("manifest", path, "--out", tmp_path / "m.json", exit_code=2)
    assert result.stderr.startswith("error: metrics.crashed, metrics.table: whether")
    assert "Set `default`" in result.stderr
    assert not (tmp_path / "m.json").exists()
    assert list(printed(path, "--metric", "flags")["metrics"]) == ["flags"]
    lenient = manifest_of(load_config(path), strict=False)
    assert [each["optional"] for each in lenient["metrics"].values()] == [True, False, True]
    validator.validate(lenient)


def test_texts_that_are_equal_in_nfc_are_refused(tmp_path):
    twins = '["\\u00e9", "e\\u0301"]'
    more = [
        f"optional = true\nsegments = {twins}",
        metric("flags", "sampled_flags", f"values = {twins}"),
        metric("one", "unary_encoding", f"values = {twins}\noptional = true"),
        metric("t", "unary_encoding", f'fields = {{ a = {twins}, b = ["x"] }}\noptional = true'),
    ]
    said = invoke("manifest", write_config(tmp_path, more="".join(more)), exit_code=2).stderr
    for key in ("crashed.segments", "flags.values", "one.values", "t.fields.a"):
        assert f"metrics.{key}: '\\xe9' and 'e\\u0301' are the same text" in said


def test_segments_without_a_catch_all_are_refused_with_the_lines_to_add(tmp_path):
    path = write_config(tmp_path, more='optional = true\nsegments = ["日本"]')
    lines = invoke("manifest", path, exit_code=2).stderr.partition("[metrics.crashed]:")[2]
    result = invoke("manifest", write_config(tmp_path, more=f"optional = true\n{lines}"))
    entry = json.loads(result.stdout_bytes)["metrics"]["crashed"]
    assert (entry["segments"], entry["other_segment"]) == (["日本", "other"], "other")
    invoke("manifest", path, "--out", tmp_path / "app/manifest.json")
    assert (tmp_path / "app/manifest.json").read_bytes() == result.stdout_bytes
    assert "日本".encode() in result.stdout_bytes


def test_mistaken_arguments_change_nothing(tmp_path):
    path = write_config(tmp_path, more="optional = true")
    before = path.read_text()
    for arguments, cure in [
        ([path, "--out", path], "ends in .json"),
        ([path, "--notice", "--out", tmp_path / "manifest.json"], "ends in .md"),
        ([path, "--metric", "crash"], "choose one of: crashed"),
        ([path, "--schema"], "give --schema alone"),
        ([path, "--language", "go", "--out", tmp_path / "metrics.py"], "ends in .go"),
        ([path, "--language", "go", "--notice"], "give --notice or --language"),
        ([], "CONFIG is missing"),
    ]:
        assert cure in invoke("manifest", *arguments, exit_code=2).stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == [before]


def test_a_table_needs_fixed_unless_it_is_lasting(tmp_path, validator):
    def configured(line):
        table = metric("t", "subset_selection", FIELDS.replace("fixed = []\n", line))
        more = f"optional = true{table}optional = true"
        return write_config(tmp_path, top="device_epsilon = 1500", more=more)

    line = invoke("manifest", configured(""), exit_code=2).stderr.partition("[metrics.t]:")[2]
    manifest = printed(configured(line))
    assert (manifest["device_epsilon"], manifest["metrics"]["t"]["fixed"]) == (1500, ["os"])
    validator.validate(manifest := printed(configured("lasting = true\none_in = 3\n")))
    keys = (
        "fixed",
        "lasting",
        "one_in",
        "possible_values",
        "lifetime_epsilon",
        "identifies_device",
    )
    assert [manifest["metrics"]["t"][key] for key in keys] == [[], True, 3, 4, 2, True]
