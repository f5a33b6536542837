"""Checks an operator's terms, and says which crowds they call for. docs/relay.md has the limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hushtally.base.times import DAY, LATEST
from hushtally.base.windows import Windows
from hushtally.config.cover import cover_mean
from hushtally.wire.envelopes import public_key_from
from hushtally.wire.relay_pb2 import GenerationTerms, Terms

KEPT_SECONDS = 35 * DAY
MAX_CROWDS = 2000  # that wait, in one project
MAX_DRAWS = 100_000  # that wait, in one project. Each takes memory and disk, however small.
MAX_GENERATIONS = 2000  # live ones, which each tick reads, and again ended ones
MAX_CELLS = 1_000_000  # over all segments of the crowds that one set of terms keeps open
MAX_ENVELOPES_PER_DEVICE = 64
MAX_COVER_PER_SECOND = 4000  # about what one core seals
_LONGEST_SECONDS = 400 * DAY
_LONGEST_NAME = 256
_LEAD_SECONDS = 600  # for devices whose clock is ahead
_ENVELOPE_DISK_BYTES = 125


class TermsError(Exception):
    """Terms that the relay does not accept. The message is a sentence for the operator."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Limits:
    """One project's share of the disk: half for deliveries, a quarter each for posts and cover."""

    disk_bytes: int

    @property
    def delivered_bytes(self) -> int:
        return self.disk_bytes // 2

    @property
    def envelopes(self) -> int:
        """Of posts that wait for their delivery, and again of cover."""
        return self.disk_bytes // 4 // _ENVELOPE_DISK_BYTES


def segments_of(generation: GenerationTerms) -> list[str]:
    return list(generation.segments) or [""]


def cover_charge(cells: int, sigma: float) -> int:
    """What one draw counts as. It is fixed, so that a probed limit does not show the draw."""
    return 2 * cover_mean(sigma) * cells


def due_crowds(terms: Terms, now: int) -> Iterator[tuple[GenerationTerms, int, int]]:
    """The generation, window and close of each crowd that should be open."""
    for each in terms.generations:
        windows = Windows(start=each.start, length=each.window, lateness=each.lateness)
        first = windows.first_from(now - each.window - each.lateness + 1)
        until = min(now + min(each.window, _LEAD_SECONDS) + 1, each.end)
        for window in range(first, until, each.window):
            yield each, window, windows.closes(window)


def check_terms(terms: Terms, limits: Limits, now: int) -> None:
    """Raises TermsError. The outcome depends on the terms and the time alone."""
    if max(len(terms.generations), len(terms.ended)) > MAX_GENERATIONS:
        raise TermsError(f"terms may list {MAX_GENERATIONS:,} generations, and as many ended", 413)
    if any(len(each.metric) > _LONGEST_NAME for each in terms.ended):
        raise TermsError("the name of an ended metric is too long")
    crowds = all_draws = cells = cover = 0
    cover_per_second = 0.0
    for each in terms.generations:
        if fault := _fault_of(each):
            raise TermsError(f"the terms of {each.metric[:_LONGEST_NAME]!r} are invalid: {fault}")
        if each.end + each.window + each.lateness > now:
            at_once = 1 + math.ceil((each.lateness + min(each.window, _LEAD_SECONDS)) / each.window)
            draws = at_once * len(segments_of(each))
            crowds, cells = crowds + at_once, cells + draws * each.cells
            all_draws += draws
            charge = cover_charge(each.cells, each.sigma)
            cover += draws * charge
            if each.end > each.start + each.window:  # a single window builds no backlog
                cover_per_second += len(segments_of(each)) * charge / each.window
    for needed, most, what in (
        (crowds, MAX_CROWDS, "open windows at a time"),
        (all_draws, MAX_DRAWS, "draws of cover at a time"),
        (cells, MAX_CELLS, "cells at a time"),
        (cover, limits.envelopes, "envelopes of cover at a time"),
        (math.ceil(cover_per_second), MAX_COVER_PER_SECOND, "envelopes of cover a second"),
    ):
        if needed > most:
            raise TermsError(
                f"these terms need {needed:,} {what}, and the relay allows {most:,}; "
                "use longer windows, a shorter lateness, or fewer metrics, values or segments",
                413,
            )


def _fault_of(each: GenerationTerms) -> str | None:
    try:
        public_key_from(each.public_key)
    except ValueError:
        return "the public key is not an uncompressed point of P-256"
    segments = segments_of(each)
    faults = {
        "the name is empty or holds a zero byte": not each.metric or "\0" in each.metric,
        "a name is too long": max(map(len, [each.metric, *segments])) > _LONGEST_NAME,
        "it has no cells": not each.cells,
        f"a device sends from 1 to {MAX_ENVELOPES_PER_DEVICE} envelopes": (
            not 1 <= each.envelopes_per_device <= MAX_ENVELOPES_PER_DEVICE
        ),
        "sigma must be above 0 and below a million": not 0 < each.sigma < 1e6,
        "the window must be from 1 second to 400 days": not 0 < each.window <= _LONGEST_SECONDS,
        "the lateness must be from 0 to 400 days": not 0 <= each.lateness <= _LONGEST_SECONDS,
        "the start is out of range": not 0 <= each.start <= LATEST,
        "a segment is listed twice": len(set(segments)) < len(segments),
        "other_segment is not a listed segment": each.other_segment not in ("", *segments),
    }
    return next((fault for fault, is_so in faults.items() if is_so), None)
