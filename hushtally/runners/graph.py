"""Looks back along a pipeline that is being built."""

from typing import Any


def transforms_before(pcollection: Any) -> list[Any]:
    """Every transform that the collection's elements have passed through, composites included."""
    found: dict[Any, Any] = {}
    waiting = [pcollection.producer]
    while waiting:
        if (applied := waiting.pop()) is None or applied in found:
            continue
        found[applied] = applied.transform
        waiting += [applied.parent, *(each.producer for each in applied.inputs)]
    return list(found.values())
