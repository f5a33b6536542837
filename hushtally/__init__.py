"""A server for private telemetry. docs/python-api.md lists the public names."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hushtally.api import compare, read_changes, read_results
    from hushtally.config.load import load_config
    from hushtally.errors import HushtallyError

__all__ = [
    "HushtallyError",
    "compare",
    "load_config",
    "read_changes",
    "read_results",
]

# Loaded on first use, so that a command imports only what it needs.
_HOMES = {
    "HushtallyError": "errors",
    "compare": "api",
    "load_config": "config.load",
    "read_changes": "api",
    "read_results": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hushtally' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hushtally.{_HOMES[name]}"), name)
