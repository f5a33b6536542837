import json

from hushtally.base.value_lists import read_population
from hushtally.config.device_total import device_total
from hushtally.config.load import load_config
from tests.support.deployment import ROOT, write_config
from tests.support.invoking import invoke


def test_the_starter_is_a_working_configuration(tmp_path):
    path = tmp_path / "new.toml"
    invoke("init", path)
    assert not (tmp_path / "ledger.db").exists()
    assert "created the ledger" in invoke("init", path).stderr
    assert "was kept" in invoke("init", path).stderr


def test_a_new_version_is_one_more_line_that_init_never_overwrites(tmp_path):
    for _ in range(2):
        invoke("init", path := tmp_path / "new.toml")
    before = json.loads(invoke("manifest", path).stdout)["metrics"]["crashed"]
    with (tmp_path / "versions.txt").open("a") as versions:
        versions.write("1.6\n")
    assert "kept the existing versions.txt" in invoke("init", tmp_path / "second.toml").stderr
    invoke("init", path)
    after = json.loads(invoke("manifest", path).stdout)["metrics"]["crashed"]
    assert after == before | {"segments": ["1.4", "1.5", "other", "1.6"]}


def test_the_starter_and_its_copies_keep_every_answer_private_within_a_bound(tmp_path):
    invoke("init", starter := tmp_path / "new.toml")
    copies = [ROOT / "examples/tutorial/tool.toml", *ROOT.glob("deploy/*/hushtally.toml")]
    for config in map(load_config, [starter, *copies]):
        assert (device_total(config), config.device_epsilon) == (958, 1000)
        assert all(each.description and not each.optional for each in config.metrics.values())
        assert [name for name, e in config.metrics.items() if e.mechanism.lasting] == ["shell"]


def test_init_warns_when_the_release_noise_swamps_the_signal(tmp_path):
    path = write_config(tmp_path)
    assert "release_epsilon = 0.33" in invoke("init", path, "--reports", 50).stderr
    assert "warning" not in invoke("init", path, "--reports", 100_000).stderr


def test_init_does_not_replace_a_lost_ledger(tmp_path):
    (tmp_path / "releases/crashed").mkdir(parents=True)
    (tmp_path / "releases/crashed/20260101T000000Z.csv").touch()
    assert "Restore the old ledger" in invoke("init", write_config(tmp_path), exit_code=1).stderr
    assert not (tmp_path / "ledger.db").exists()


def simulate(folder, population, out, *more, exit_code=0):
    (folder / "people.csv").write_text(population)
    return invoke(
        *("simulate", write_config(folder), "--metric", "crashed", "--clients", 500),
        *("--population", folder / "people.csv", "--at", "2026-01-01", "--out", folder / out),
        *more,
        exit_code=exit_code,
    )


def test_the_seed_decides_the_file(tmp_path):
    for out, seed in (("a.pb", 1), ("b.pb", 1), ("c.pb", 2)):
        simulate(tmp_path, "value,count\nno,1\n", out, "--seed", seed, "--truth", tmp_path / "t")
    first, same, other = ((tmp_path / f"{name}.pb").read_bytes() for name in "abc")
    assert first == same != other
    assert read_population(tmp_path / "t") == {"no": 500}


def test_an_unlisted_value_is_named_and_mended(tmp_path, caplog):
    simulate(tmp_path, "value,count\nmaybe,1\n", "a.pb", "--truth", tmp_path / "t")
    assert "'maybe'" in caplog.text
    assert read_population(tmp_path / "t").keys() == {"no", "yes"}
