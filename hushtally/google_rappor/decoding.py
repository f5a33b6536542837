"""Decodes the counts file of Google's RAPPOR tools, and writes results in their format."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.text_files import FilePath
from hushtally.base.value_lists import read_values
from hushtally.errors import ConfigError, UsageError
from hushtally.estimators.estimate import TallyNoise
from hushtally.google_rappor.inputs import Params, read_counts, read_map, read_params
from hushtally.mechanisms.parts.values import positions_in
from hushtally.mechanisms.rappor import Rappor
from hushtally.results.csv_rows import to_csv
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result, Unlisted

_RESULT_COLUMNS = (
    "string",
    "estimate",
    "std_error",
    "proportion",
    "prop_std_error",
    "prop_low_95",
    "prop_high_95",
)


@dataclass(frozen=True, kw_only=True)
class _MappedRappor(Rappor):
    """Looks its candidates' bits up, since a map may come from any hash."""

    server_fields = (*Rappor.server_fields, "set_bits")

    set_bits: Ints = field(compare=False, repr=False)

    def bloom_bits(self, values: Sequence[str], cohorts: Sequence[int]) -> Ints:
        bits: Ints = self.set_bits[positions_in(self.candidates, values), np.asarray(cohorts)]
        return bits


def decode_files(
    params_path: FilePath,
    counts_path: FilePath,
    list_path: FilePath,
    *,
    is_map: bool = False,
    hash: str = "python",
    decoder: str = Rappor.decoder,
) -> Result:
    """Estimates counts from a parameters file, a counts file, and candidates or a map.

    `list_path` is a map if `is_map` is set. The result has no release noise.
    """
    params = read_params(params_path)
    if params.bits == 1:
        names = read_map(list_path, params)[0] if is_map else read_values(list_path)
        if len(names) > 1:
            raise UsageError(
                f"{list_path} lists {len(names)} strings, but k = 1 in {params_path} can count "
                "only one; list only the string that sets the bit, such as TRUE"
            )
        return _decode_boolean(names[0], params, params_path, read_counts(counts_path, params))
    if is_map:  # no hash is used, so take the one whose limits fit
        hash = "java" if params.bits > 256 else "python"
    settings: dict[str, Any] = asdict(params) | {"hash": hash, "decoder": decoder}
    try:
        mechanism = Rappor(**settings)
    except ConfigError as error:
        raise UsageError(
            f"the parameters in {params_path} are not valid with the {hash} hash: {error}. "
            "In that file, k is bits, h is hashes and m is cohorts"
        ) from None
    counts = read_counts(counts_path, params)
    if is_map:
        candidates, set_bits = read_map(list_path, params)
        mechanism = _MappedRappor(**settings, candidates=candidates, set_bits=set_bits)
    else:
        mechanism = replace(mechanism, candidates=read_values(list_path))
    header = Result(metric="", mechanism=mechanism.name, window_start="", window_end="")
    return decode_cells(header, mechanism, to_cells(counts)[None], (), [TallyNoise()])


def _decode_boolean(name: str, params: Params, params_path: FilePath, counts: Ints) -> Result:
    """Decodes one bit as basic RAPPOR, with a second value for the clients that leave it clear."""
    try:
        mechanism = Rappor(f=params.f, p=params.p, q=params.q, values=(name, f"not {name}"))
    except ConfigError as error:
        raise UsageError(f"the parameters in {params_path} are not valid: {error}") from None
    reports, ones = counts.sum(axis=0)
    # With this sum, the two estimates add up to the number of reports.
    others = reports * (mechanism.rates.when_set + mechanism.rates.when_clear) - ones
    cells = to_cells(np.array([[reports, ones, others]]))[None]
    header = Result(metric="", mechanism=mechanism.name, window_start="", window_end="")
    result = decode_cells(header, mechanism, cells, (), [TallyNoise()])
    row = result.estimates[0]
    shares = (max(1 - count / result.noisy_total, 0) for count in (row.count, row.high, row.low))
    return replace(result, estimates=(row,), unlisted=Unlisted(*(round(s, 6) for s in shares)))


def to_cells(counts: Ints) -> Ints:
    """Converts counts to a tally, which sums bits as +1 and -1 and ends with the report count."""
    reports = counts[:, :1]
    return np.hstack([2 * counts[:, 1:] - reports, reports])


def upstream_csv(result: Result) -> bytes:
    """The detected strings, largest first, in the columns of Google's results.csv."""
    total = result.noisy_total
    rows = []
    for row in sorted(result.estimates, key=lambda row: -row.count):
        if row.detected:
            counts = (row.count, row.std_error, min(row.low, total), min(row.high, total))
            shares = (round(count / total, 9) for count in counts)
            rows.append((row.value, round(row.count), round(row.std_error), *shares))
    return to_csv(_RESULT_COLUMNS, rows)
