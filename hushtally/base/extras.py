"""Names the optional part to install, in place of an ImportError."""

import importlib

from hushtally.errors import UsageError


def needs_extra(module: str, extra: str) -> None:
    """Raises a UsageError that names the extra to install, unless `module` can be imported."""
    try:
        importlib.import_module(module)
    except ImportError:
        raise UsageError(
            f"this needs hushtally's `{extra}` extra; install it with: pip install '.[{extra}]'"
        ) from None
