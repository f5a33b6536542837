"""Reads the suite's JSON files."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from .expecting import Json

FOLDER = Path(__file__).parents[1] / "data"
_SINCE_FORMAT_2 = ("description", "lasting", "one_in", "possible_values", "fixed")


@cache
def load(name: str) -> Any:
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def metrics(keys: Iterable[str]) -> dict[str, Json]:
    """Entries of metrics.json by name. The key `shell--2` is another version of `shell`."""
    return {key.partition("--")[0]: load("metrics")[key] for key in keys}


def is_relayed(entries: dict[str, Json]) -> bool:
    return any("cells" in entry for entry in entries.values())


def manifest_text(entries: dict[str, Json], options: Json | None = None) -> str:
    """The options are those of the step `launch`, and the relay's `url`."""
    options = options or {}
    manifest: Json = {"format_version": 2, "device_epsilon": options.get("device_epsilon")}
    if is_relayed(entries):
        relay = load("relay")
        manifest["relay"] = {
            "url": options.get("url", "https://relay.example/project"),
            "public_key": relay["keys"][options.get("key", 0)]["public_key"],
            "budget": relay["budget"] | options.get("budget", {}),
        }
    if options.get("format") == 1:
        manifest = {"format_version": 1}
        entries = {
            name: {key: each for key, each in entry.items() if key not in _SINCE_FORMAT_2}
            for name, entry in entries.items()
        }
    return json.dumps(manifest | {"metrics": entries}, ensure_ascii=False)
