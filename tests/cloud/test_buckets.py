"""Runs whose every folder is in a bucket, on the Cloud Storage emulator and on an S3 server."""

import io
import json
import re
import time

import pytest

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.errors import InputError, OutputError
from hushtally.ingest.report_files import read_batches, write_batches
from hushtally.inputs.input_files import list_inputs
from tests.support.batch_site import Site
from tests.support.buckets import S3, CloudStorage
from tests.support.deployment import answers, day
from tests.support.following import follow_past_a_refusal
from tests.support.scripted_relay import RelayedSite, scripted_relay

pytestmark = pytest.mark.cloud


@pytest.fixture(scope="module", params=[CloudStorage, S3])
def store(request, tmp_path_factory):
    def refuse(*arguments, **options):
        pytest.fail("something looked for Google's credentials")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("google.auth.default", refuse)
        patch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)
        server = request.param(tmp_path_factory.mktemp("store"))
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
        server.process.kill()


@pytest.fixture
def bucket(store):
    return store.new_bucket()


class BucketSite(Site):
    def __init__(self, folder, bucket, prefix="", top=""):
        self.root = f"{bucket}/{prefix}"
        folders = f'output = "{self.root}out"\nrejected = "{self.root}rejected"\n'
        super().__init__(folder, top=folders + top)
        self.incoming = f"{self.root}in"

    def deliver(self, name, *batches):
        write_batches(f"{self.incoming}/{name}", batches)

    def result(self, number):
        path = f"{self.config.output}/crashed/{compact_time(day(number))}.json"
        return json.loads(storage.read(path))


def names_listed(*inputs):
    return [file.path.split("/", 3)[3] for file in list_inputs(inputs)]


def test_a_run_and_a_revision(tmp_path, store, bucket):
    site = BucketSite(tmp_path, bucket, prefix := "team[x]/")
    site.deliver("a.tfrecord.gz", answers(day(0), 0, 1, 1), answers(day(0), 9))
    site.deliver("b/c.pb", answers(day(1), 1))
    assert site.run(2).read_counts.accepted.total() == 4
    assert [site.result(each)["noisy_total"] for each in (0, 1)] == [3, 1]

    site.deliver("late.tfrecord", answers(day(0), 1, 1))
    counts = site.run(2).read_counts
    assert list(counts.windows_in_file) == [f"{site.incoming}/late.tfrecord"]
    assert counts.rejected == {"late": 2}

    site.run(1, since=day(0), revision=1)
    assert (site.result(0)["revision"], site.result(0)["noisy_total"]) == (1, 5)
    assert site.spent() == 0.3
    kept = [name.removeprefix(prefix) for name in store.content_types(bucket)]
    assert sum(name.endswith(".rejected") for name in kept) == 2
    assert sum(name.startswith("rejected/.state/files-") for name in kept) == 1
    assert not [name for name in kept if storage.base_name(name).startswith(".")]
    assert not {"out", "rejected", "state"} & {path.name for path in tmp_path.iterdir()}


def test_the_commands_with_their_default_settings(tmp_path, bucket):
    site = BucketSite(tmp_path, bucket)
    site.deliver("a.pb", answers(day(0), *[1] * 500))
    for command in (("run", site.incoming, "--to", "2026-01-02"), ("audit",)):
        result = site.command(*command)
        assert result.exit_code == 0, result.output
    assert site.result(0)["revision"] == 0


@pytest.mark.parametrize("typo", ["{}/inn", "{}/i", "{}/in/b.pb", "{}/in/*.tfrecord", "{}x/in"])
def test_one_mistyped_input_among_two_stops_the_run(tmp_path, bucket, typo):
    site, typo = BucketSite(tmp_path, bucket), typo.format(bucket)
    site.deliver("a.pb", answers(day(0), 1))
    result = site.command("run", site.incoming, typo, "--to", "2026-01-02", "--skip-missing")
    assert result.exit_code != 0
    assert f"nothing at {typo}," in result.output or f"cannot read {typo}:" in result.output
    assert site.spent() == 0


def test_a_folder_without_reports_is_accepted_once_it_is_marked(tmp_path, store, bucket):
    site = BucketSite(tmp_path, bucket)
    site.deliver("a.pb", answers(day(0), 1))
    inputs = [site.incoming, f"{bucket}/new"]
    with pytest.raises(InputError, match=r"put an empty file named \.keep"):
        site.run(1, inputs=inputs)
    store.put(bucket, "new/.keep", b"")
    assert site.run(1, inputs=inputs).released == [("crashed", day(0))]


def test_allow_empty_accepts_an_absent_folder_only_if_there_is_no_other_file(tmp_path, bucket):
    site = BucketSite(tmp_path, bucket)
    assert site.run(1, allow_empty=True).released == [("crashed", day(0))]
    site.deliver("a.pb", answers(day(1), 1))
    with pytest.raises(InputError, match="there is nothing at"):
        site.run(2, allow_empty=True, inputs=[site.incoming, f"{bucket}/typo"])


def test_a_folder_that_retention_empties_is_not_taken_for_a_typo(tmp_path, bucket):
    site = BucketSite(tmp_path, bucket, top='retention = "30d"')
    site.deliver("a.pb", answers(day(0), 1))
    write_batches(f"{bucket}/more/b.pb", [answers(day(0), 1)])
    site.run(1, inputs=[site.incoming, f"{bucket}/more/*.pb"])
    assert names_listed(site.incoming, f"{bucket}/more") == []
    assert site.run(2, allow_empty=True).released == [("crashed", day(1))]


def test_brackets_are_a_pattern_only_in_an_input_that_has_no_such_name(store, bucket):
    for name in ("in[x]/a.pb", "inx/b.pb", "iny/[1].pb", "iny/1.pb"):
        store.put(bucket, name, b"x")
    assert names_listed(f"{bucket}/in[x]") == ["in[x]/a.pb"]
    assert names_listed(f"{bucket}/iny/[1].pb") == ["iny/[1].pb"]
    assert names_listed(f"{bucket}/in[xz]") == ["inx/b.pb"]
    assert storage.walk(f"{bucket}/in[y]") == []  # retention deletes what this finds


@pytest.mark.parametrize("ending", ["", "/", "/*", "/**/*.pb"])
def test_a_buckets_root_is_a_folder(store, bucket, ending):
    for name in ("a.pb", "x/b.pb", ".hidden/c.pb"):
        store.put(bucket, name, b"x")
    assert names_listed(bucket + ending) == ["a.pb", "x/b.pb"]


def test_results_go_to_a_buckets_root_with_their_content_types(tmp_path, store, bucket):
    site = Site(tmp_path, days=1, top=f'output = "{bucket}"')
    site.run(1)
    types = {name.rpartition(".")[2]: kind for name, kind in store.content_types(bucket).items()}
    # The emulator drops the character set.
    csv = "text/csv" if isinstance(store, CloudStorage) else "text/csv; charset=utf-8"
    assert types == {"csv": csv, "json": "application/json"}


def test_a_write_is_one_upload_under_the_final_name(store, bucket, monkeypatch):
    from urllib3.connectionpool import HTTPConnectionPool

    requests, send = [], HTTPConnectionPool.urlopen

    def note_and_send(pool, method, url, *arguments, **options):
        requests.append(method)
        return send(pool, method, url, *arguments, **options)

    monkeypatch.setattr(HTTPConnectionPool, "urlopen", note_and_send)
    storage.write(f"{bucket}/a.json", b"{}")
    assert len([each for each in requests if each != "GET"]) == 1
    assert list(store.content_types(bucket)) == ["a.json"]


@pytest.mark.parametrize("size", [0, 10, 20 << 20])
def test_a_write_that_fails_half_way_changes_nothing(store, bucket, size):
    def pieces():
        yield b"n" * (size + 1)
        raise OSError("the source broke")

    storage.write(f"{bucket}/old", b"o" * size)
    for name in ("old", "new"):
        with pytest.raises(OutputError, match="the source broke"):
            storage.write(f"{bucket}/{name}", pieces())
    assert list(store.content_types(bucket)) == ["old"]
    assert storage.read(f"{bucket}/old") == b"o" * size


def test_an_upload_that_is_cut_off_leaves_no_object(store, bucket, monkeypatch):
    from urllib3.connectionpool import HTTPConnectionPool

    parts, send = [], HTTPConnectionPool.urlopen

    def send_one_part(pool, method, url, *arguments, **options):
        parts.extend([url] * (method == "PUT"))
        if method == "PUT" and len(parts) > 1:
            raise KeyboardInterrupt  # which no client retries
        return send(pool, method, url, *arguments, **options)

    monkeypatch.setattr(HTTPConnectionPool, "urlopen", send_one_part)
    with pytest.raises(KeyboardInterrupt):
        storage.write(f"{bucket}/large", b"x" * (20 << 20))
    assert store.content_types(bucket) == {}


def test_a_gzipped_file_is_compressed_once(store, bucket):
    write_batches(f"{bucket}/a.tfrecord.gz", batches := [answers(day(0), 1)])
    assert list(read_batches(f"{bucket}/a.tfrecord.gz")) == batches
    assert store.content_types(bucket) == {"a.tfrecord.gz": "application/gzip"}


def test_modification_times_are_right_under_daylight_saving(store, bucket):
    # On any date it is summer in one of these. The rules are spelled out, and need no database.
    zones = ["CET-1CEST,M2.1.0,M11.1.0", "AEST-10AEDT,M10.1.0,M4.1.0"]
    before = time.time()
    store.put(bucket, "in/a.pb", b"x")
    after, times, summers = time.time(), [], []
    try:
        with pytest.MonkeyPatch.context() as patch:
            for zone in zones:
                patch.setenv("TZ", zone)
                time.tzset()
                summers.append(time.localtime().tm_isdst)
                times += [file.modified for file in list_inputs([f"{bucket}/in"])]
    finally:
        time.tzset()
    assert any(summers)
    assert times[0] == times[1]
    assert before - 1 <= times[0] <= after + 1


def test_detached_runs_read_each_file_once(tmp_path, store, bucket, caplog):
    site = BucketSite(tmp_path, bucket, "team[x]/")
    for number in range(2):
        site.deliver(f"{number}.pb", answers(day(number), 1))
        site.run(number + 1, detach=True)
    assert site.run(2).read_counts.windows_in_file == {}
    assert site.spent() == 0.2
    assert not [name for name in store.content_types(bucket) if ".read-" in name]


def answer_instead(patch, answer):
    """`answer` gets each request's method and URL, and may give its status and body."""
    from urllib3 import HTTPResponse
    from urllib3.connectionpool import HTTPConnectionPool

    send = HTTPConnectionPool.urlopen

    def answer_or_send(pool, method, url, *arguments, **options):
        if given := answer(method, url):
            return HTTPResponse(io.BytesIO(given[1]), status=given[0], preload_content=False)
        return send(pool, method, url, *arguments, **options)

    patch.setattr(HTTPConnectionPool, "urlopen", answer_or_send)


DENIED = 403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


def test_a_stream_tries_a_refused_download_again(tmp_path, store, bucket, caplog):
    site = BucketSite(tmp_path, bucket)
    site.deliver("a.tfrecord", answers(day(0), 1))

    def refuse_download(method, url):
        is_download = "alt=media" in url or (isinstance(store, S3) and "?" not in url)
        return method == "GET" and is_download and "a.tfrecord" in url and DENIED

    follow_past_a_refusal(site, caplog, lambda patch: answer_instead(patch, refuse_download))


def test_a_file_is_read_from_any_offset(bucket):
    storage.write(f"{bucket}/a", content := bytes(range(251)) * 20_000)
    with storage.reading(f"{bucket}/a") as file:
        for start in (0, 4_000_000, 7, len(content) - 5):
            assert file.seek(start) == start
            assert file.read(1_500_000) == content[start : start + 1_500_000]


@pytest.mark.parametrize("store", [S3], indirect=True)
@pytest.mark.parametrize("is_allowed", [True, False])
def test_retention_removes_every_version_or_says_that_it_cannot(
    tmp_path, store, bucket, caplog, monkeypatch, is_allowed
):
    store.keep_versions(bucket)
    site = BucketSite(tmp_path, bucket, top='retention = "30d"')
    site.deliver("a.pb", answers(day(0), 0))
    store.hide(bucket, "in/a.pb")
    site.deliver("a.pb", answers(day(0), 1))
    site.deliver("a.pb.gz", answers(day(1), 1))
    if not is_allowed:
        answer_instead(monkeypatch, lambda _, url: "versionId=" in url and DENIED)
    site.run(1)
    assert names_listed(site.incoming) == ["in/a.pb.gz"]
    left = [key for key in store.versions(bucket) if key == "in/a.pb" or ".census" in key]
    assert (left == [], caplog.text.count("can be restored")) == (is_allowed, not is_allowed)


@pytest.mark.parametrize("store", [S3], indirect=True)
def test_a_bucket_without_versions_needs_no_right_to_them(store, bucket, caplog, monkeypatch):
    store.put(bucket, "a.pb", b"x")
    answer_instead(monkeypatch, lambda _, url: "version" in url and DENIED)
    storage.delete(f"{bucket}/a.pb")
    assert (store.content_types(bucket), caplog.text) == ({}, "")


@pytest.mark.parametrize("store", [CloudStorage], indirect=True)
@pytest.mark.parametrize("seconds", [0, 604_800])
def test_every_generation_goes_and_soft_delete_is_named(bucket, caplog, monkeypatch, seconds):
    """The emulator has neither, so the answers are written after the JSON API's reference."""
    generations, deleted = [("a.pb", 20), ("a.pb", 3), ("a.pb.gz", 4)], []

    def answer(method, url):
        body = {"softDeletePolicy": {"retentionDurationSeconds": str(seconds)}}
        if method == "DELETE":
            deleted.append(re.search(r"/o/(.*)\?.*generation=(\d+)", url).groups())
        elif "versions=true" in url.lower():
            body = {"items": [{"name": name, "generation": str(at)} for name, at in generations]}
        return 200, json.dumps(body).encode()

    answer_instead(monkeypatch, answer)
    storage.delete(f"{bucket}/a.pb")
    assert deleted == [("a.pb", "3"), ("a.pb", "20")]
    assert ("can be restored for 7 days" in caplog.text) == bool(seconds)


def test_deliveries_are_kept_in_a_bucket_until_retention(tmp_path, bucket):
    with scripted_relay() as script:
        site = RelayedSite(tmp_path, script.url, top=f'state = "{bucket}/state"')
        site.offer(script, day(0), site.crowded(day(0), [0, 2, 2]))
        site.run(1)
        script.status = 503
        site.run(1, since=day(0), revision=1)
    assert site.release(day(0), 1).cells.tolist() == [[1, 0, 2]]
    assert len(storage.names_in(f"{bucket}/state/deliveries")) == 1
    site.configure(top=f'state = "{bucket}/state"\nretention = "30d"')
    site.run(0, until=0)
    assert not storage.names_in(f"{bucket}/state/deliveries")
