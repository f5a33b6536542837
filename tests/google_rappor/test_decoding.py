import csv
import io
import json

import pytest

from hushtally.cli.rappor import decode as decode_command
from hushtally.mechanisms.rappor import DECODERS, Rappor
from hushtally.results.model import Row
from tests.support.deployment import SHARED, needs_shared
from tests.support.invoking import invoke

CLIENTS = SHARED / "rappor/client-reports"


def decode(folder, *more, exit_code=0):
    files = ("--params", folder / "params.csv", "--counts", folder / "counts.csv")
    return invoke("rappor", "decode", *files, *more, exit_code=exit_code)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@needs_shared
@pytest.mark.parametrize(
    ("name", "file", "column"),
    [
        ("python", "bloom_vectors.csv", "bits"),
        ("cpp", "bloom_vectors_cpp_java.csv", "cpp_bits"),
        ("java", "bloom_vectors_cpp_java.csv", "java_bits"),
    ],
)
def test_the_hashes_match_the_real_clients(name, file, column):
    vectors = [row for row in rows_of((CLIENTS / file).read_text("utf-8")) if row[column]]
    assert len(vectors) > 10
    for row in vectors:
        rappor = Rappor(f=0.5, p=0.25, q=0.75, bits=int(row["k"]), hashes=int(row["h"]), hash=name)
        [bits] = rappor.bloom_bits([row["value"]], [int(row["cohort"])]).tolist()
        assert set(bits) == set(map(int, row[column].split())), row


@needs_shared
def test_a_map_from_another_hash_is_used_as_it_is():
    app = SHARED / "rappor/upstream-app"
    run = decode(app, "--map", app / "map.csv", "--decoder", "least_squares", "--format", "json")
    [result] = json.loads(run.stdout)
    top, total = result["estimates"][:4], result["noisy_total"]
    shares = [row["raw_count"] / total for row in top]
    assert shares == pytest.approx([0.0327, 0.0315, 0.0309, 0.0296], abs=1e-4)
    assert [row["std_error"] / total for row in top] == pytest.approx([0.0005] * 4, abs=1e-4)


@needs_shared
def test_candidates_and_their_map_agree_and_the_wrong_hash_is_noticed():
    listed = ("--candidates", CLIENTS / "candidates.txt")
    run = decode(CLIENTS, *listed, "--format", "csv")
    assert run.stdout == decode(CLIENTS, "--map", CLIENTS / "map.csv", "--format", "csv").stdout
    assert "warning" not in run.stderr
    assert "do not explain the data" in decode(CLIENTS, *listed, "--hash", "java").stderr


@pytest.fixture
def exact(tmp_path):
    """The expected sums of 8,000 reports: a quarter of `b`, and the rest of `=1+1`."""
    (tmp_path / "params.csv").write_text("k,h,m,p,q,f\n8,1,1,0.25,0.75,0\n")
    (tmp_path / "counts.csv").write_text("8000,3000,5000" + ",2000" * 6)
    (tmp_path / "map.csv").write_text("b,1\n=1+1,2\nabsent,3\n")
    return tmp_path


def test_the_columns_of_query_and_the_notes(exact):
    run = decode(exact, "--map", exact / "map.csv", "--format", "csv")
    rows = rows_of(run.stdout)
    assert tuple(rows[0]) == Row.__struct_fields__
    assert [float(row["count"]) for row in rows] == pytest.approx([2000, 6000, 0], abs=60)
    assert "8,000 reports; unlisted share" in run.stderr
    assert "no release noise" in run.stderr
    assert "absent" in decode(exact, "--map", exact / "map.csv").stdout


def test_upstreams_results_file(exact):
    run = decode(exact, "--map", exact / "map.csv", "--format", "upstream")
    assert run.stdout_bytes.startswith(
        b"string,estimate,std_error,proportion,prop_std_error,prop_low_95,prop_high_95\r\n"
    )
    first, second = rows_of(run.stdout)
    assert (first["string"], second["string"]) == ("'=1+1", "b")
    assert int(first["estimate"]) == pytest.approx(6000, abs=60)
    assert float(first["prop_low_95"]) < 0.75 < float(first["prop_high_95"]) < 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "either --candidates or --map"),
        (("--map", "a", "--candidates", "b"), "either --candidates or --map"),
        (("--map", "a", "--hash", "java"), "remove --hash"),
    ],
)
def test_options_that_conflict(exact, options, cause):
    assert cause in decode(exact, *options, exit_code=2).stderr


def test_every_decoder_is_offered():
    [option] = [each for each in decode_command.params if each.name == "decoder"]
    assert (tuple(option.type.choices), option.default) == (DECODERS, Rappor.decoder)
