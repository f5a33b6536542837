"""Writes values as TOML, for a person to paste into a configuration."""

from collections.abc import Sequence

_VALUES_PER_LINE = 7


def toml_key(name: str) -> str:
    return name if name.isascii() and name.replace("-", "_").isidentifier() else toml_text(name)


def toml_text(text: str) -> str:
    spelled = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(spelled)}"'


def toml_list(texts: Sequence[object]) -> str:
    starts = range(0, len(texts), _VALUES_PER_LINE)
    lines = [", ".join(map(toml_value, texts[i : i + _VALUES_PER_LINE])) for i in starts]
    if len(lines) < 2:
        return f"[{''.join(lines)}]"
    return "[\n" + "".join(f"  {line},\n" for line in lines) + "]"


def toml_value(value: object) -> str:
    """Text, a number, a Boolean, or a tuple of them."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return toml_list(value)
    return toml_text(value) if isinstance(value, str) else repr(value)
