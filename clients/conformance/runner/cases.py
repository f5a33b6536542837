"""Turns the data into cases, and checks those that need no collector."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import data
from .driver import Driver, Drivers
from .expecting import Json, MismatchError, expect, require, shown
from .life import live, live_twice
from .relay import Operator
from .wire import parse_batch

_PLAYED_TWICE = ("count", "network", "one_in", "relay")
# With these, a life is long, or its two plays need not agree.
_PLAYED_ONCE = ("repeat", "flush_and_kill", "flush_stalled", "flush_together")


@dataclass(frozen=True)
class Case:
    """`run` raises MismatchError if the client fails the case."""

    name: str
    run: Callable[[Drivers], object]


def all_cases() -> Iterator[Case]:
    checks: dict[str, Callable[..., object]]
    checks = dict.fromkeys(("hashes", "remembered", "batches"), _check_answer)
    checks |= {"manifests": _check_manifest, "fingerprints": _check_fingerprint}
    checks |= {"reports": _check_reports, "lasting": _check_lasting, "envelopes": _check_envelopes}
    checks |= {f"lives/{file.stem}": live for file in sorted(data.FOLDER.glob("lives/*.json"))}
    for file, check in checks.items():
        for name, case in data.load(file).items():
            yield Case(f"{file}: {name}", partial(check, case))
    for file in _PLAYED_TWICE:
        for name, case in data.load(f"lives/{file}").items():
            if not any(step[0] in _PLAYED_ONCE for step in case):
                yield Case(f"unchanged/{file}: {name}", partial(live_twice, case))


def _check_answer(case: Json, drivers: Drivers) -> None:
    answer = drivers.get().ask(**case["request"])
    expect(f"the answer to {shown(case['request'])}", answer, case["answer"])


def _check_manifest(case: Json, drivers: Drivers) -> None:
    driver = drivers.get()
    driver.send({"op": "manifest", "text": case["text"]})
    answer = driver.receive()
    expected = "{}" if case["valid"] else "an error"
    require(("error" not in answer) == case["valid"], f"expected {expected}, got {shown(answer)}")


def _check_fingerprint(case: Json, drivers: Drivers) -> None:
    [report] = _randomize(drivers.get(), case["metric"], None, 1, None)
    expect("the report's fingerprint", report["fingerprint"], case["fingerprint"])


def _check_reports(case: Json, drivers: Drivers) -> None:
    key, value, count = case["metric"], case["value"], case["count"]
    reports = _randomize(drivers.get(), key, value, count, case["secret"])
    sent = {(r["cohort"], r["index"], r["bits"], tuple(r["indexes"])) for r in reports}
    possible = {(*fields, tuple(indexes)) for *fields, indexes in case["reports"]}
    about = f"{key} with the value {shown(value)}, which counts as {shown(case['counts_as'])},"
    if wrong := sorted(sent - possible):
        raise MismatchError(
            f"{about} sent [cohort, index, bits, indexes] = {shown(wrong[0])}; expected one of "
            f"{shown(case['reports'])}"
        )
    missing = sorted(possible - sent)
    require(not missing, f"{about} never sent {shown(missing)} in {count} reports")


def _check_lasting(case: Json, drivers: Drivers) -> None:
    for value in case["values"]:
        counts_as = case["values"][0]
        _check_reports(case | {"value": value, "counts_as": counts_as, "count": 2}, drivers)


def _check_envelopes(case: Json, drivers: Drivers) -> None:
    driver, operator, entries = drivers.get(), Operator(), data.metrics([case["metric"]])
    [(name, entry)] = entries.items()
    driver.ask("manifest", text=data.manifest_text(entries, case))
    for _ in range(2):
        answer = driver.ask("seal", metric=name, window=case["window"], cell=case["cell"])
        try:
            envelope = bytes.fromhex(answer["envelope"])
        except (KeyError, TypeError, ValueError):
            raise MismatchError(f"expected an envelope in hex, got {shown(answer)}") from None
        cell = operator.open(envelope, case["key"], name, entry["fingerprint"], case["window"])
        expect("the envelope's cell", cell, case["cell"])


def _randomize(
    driver: Driver, key: str, value: object, count: int, secret: str | None
) -> list[Json]:
    entries = data.metrics([key])
    [(name, entry)] = entries.items()
    driver.ask("manifest", text=data.manifest_text(entries))
    answer = driver.ask("randomize", metric=name, value=value, count=count, secret=secret)
    try:
        reports = parse_batch(bytes.fromhex(answer["batch"])).reports
    except (KeyError, TypeError, ValueError):
        raise MismatchError(f"expected a batch in hex, got {shown(answer)}") from None
    expect("the number of reports", len(reports), count)
    labels = {(r["metric"], r["fingerprint"], r["time"], r["segment"]) for r in reports}
    expect("[metric, fingerprint, time, segment]", [*labels], [(name, entry["fingerprint"], 0, "")])
    return reports
