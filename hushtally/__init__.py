"""A server for private telemetry. docs/python-api.md lists the public names."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hushtally.api import compare, read_changes, read_results
    from hushtally.client.client import Client, make_batch
    from hushtally.client.sender import Sender
    from hushtally.config.load import load_config
    from hushtally.errors import HushtallyError

__all__ = [
    "Client",
    "HushtallyError",
    "Sender",
    "compare",
    "load_config",
    "make_batch",
    "read_changes",
    "read_results",
]

# Loaded on first use, so that a device never imports the server's libraries.
_HOMES = {
    "Client": "client.client",
    "HushtallyError": "errors",
    "Sender": "client.sender",
    "compare": "api",
    "load_config": "config.load",
    "make_batch": "client.client",
    "read_changes": "api",
    "read_results": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hushtally' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hushtally.{_HOMES[name]}"), name)
