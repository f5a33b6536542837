"""Checks a device's requests against the rules that hold in every life, and against a script."""

from . import data
from .collector import Request
from .expecting import Json, expect, expect_part, require, shown
from .relay import Operator
from .wire import parse_batch

PREFIX = "/telemetry"
DAY_ZERO, DAY = 1_767_225_600, 86_400
_HARMLESS_HEADERS = {"host", "content-type", "content-length", "connection", "proxy-connection"}
_HARMLESS_HEADERS |= {"accept", "accept-encoding", "cache-control", "pragma"}


def check_request(request: Request, base: str, *, is_relayed: bool) -> None:
    """`base` is the path before `/v1`, or the URL if the request should come through a proxy."""
    posting = "/v1/envelopes" if is_relayed else "/v1/reports"
    route = posting if request.method == "POST" else "/v1/ended"
    expect(f"the target of a {request.method}", request.target, base + route)
    check_headers(request, "application/x-protobuf")


def check_headers(request: Request, content_type: str) -> None:
    require(not request.reuses_connection, "a request used the connection of an earlier one")
    telling = {k: v for k, v in request.headers.items() if v and k not in _HARMLESS_HEADERS}
    require(not telling, f"a request has headers that could tell devices apart: {shown(telling)}")
    if request.method == "POST":
        expect("Content-Type", request.headers.get("content-type"), content_type)
        require("content-length" in request.headers, "a POST has no Content-Length")


class Posts:
    """The distinct batches that one device has posted, numbered from 1."""

    def __init__(self) -> None:
        self._bodies: list[bytes] = []
        self._ids: set[bytes] = set()
        self._used: set[tuple[str, int]] = set()
        self._operator = Operator()

    def record(self, body: bytes, metrics: Json, key: int) -> int | list[Json]:
        """The number of the earlier batch with these bytes, or else the new batch's reports."""
        if body in self._bodies:
            return self._bodies.index(body) + 1
        self._bodies.append(body)
        if data.is_relayed(metrics):
            reports = self._operator.reports_in(body, key, metrics)
        else:
            batch = parse_batch(body)
            expect("the length of a batch's id", len(batch.id), 16)
            require(batch.id not in self._ids, "a batch has an earlier one's id, but other bytes")
            self._ids.add(batch.id)
            reports = batch.reports
        for report in reports:
            window = report["metric"], report["time"]
            require(window not in self._used, f"a second report for one window: {shown(report)}")
            self._used.add(window)
        return reports


def expect_posts(
    got: list[int | list[Json]], script: list[int | list[Json]], metrics: Json, now: float
) -> None:
    """Compares what `Posts.record` gave with the `posts` of a step."""
    expect("the batches (a number is a retry)", [*map(_outline, got)], [*map(_outline, script)])
    for sent, wanted in zip(got, script, strict=True):
        if isinstance(sent, list) and isinstance(wanted, list):
            for report, fields in zip(sent, wanted, strict=True):
                entry = metrics[fields["metric"]]
                expect_part(report["metric"], report, _spelled_out(fields, entry, now))


def _outline(post: int | list[Json]) -> int | list[str]:
    return post if isinstance(post, int) else [report["metric"] for report in post]


def _spelled_out(fields: Json, entry: Json, now: float) -> Json:
    """A scripted report in the wire's terms."""
    window = int(now - (now - entry["start"]) % entry["window"])
    report = {"time": window, "fingerprint": entry["fingerprint"], "segment": ""} | fields
    if "value" in report:
        report["index"] = entry["values"].index(report.pop("value"))
    if "like" in report:
        [payload] = (data.load("reports") | data.load("lasting"))[report.pop("like")]["reports"]
        report.update(zip(("cohort", "index", "bits", "indexes"), payload, strict=True))
    return report
