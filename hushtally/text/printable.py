"""Shows text as itself, and spells out only the characters that could deceive its reader."""

import re
import unicodedata

_JOINERS = "\u200c\u200d"
# These are letters, marks or blanks to Unicode, but draw nothing or next to nothing.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200a\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_VISIBLE_FORMATS = re.compile("[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2]")  # number signs
_EMOJI = (
    "\u00a9\u00ae\u203c\u2049\u2122\u2139\u2190-\u27ff\u2900-\u2bff\u3030\u303d\u3297\u3299"
    "\U0001f000-\U0001faff"
)
_JOINING_SCRIPTS = "\u0620-\u0dff\u0f00-\u109f\u1780-\u18af\ufb50-\ufdff\ufe70-\ufefc"
_VIRAMAS = "\u094d\u09cd\u0a4d\u0acd\u0b4d\u0bcd\u0c4d\u0ccd\u0d4d\u0dca"
# Where an invisible character changes how its neighbours are drawn, it is part of the spelling.
_SPELLING = re.compile(
    "\U0001f3f4[\U000e0061-\U000e007a\U000e0030-\U000e0039]{3,7}\U000e007f"  # a region's flag
    f"|(?<=[{_EMOJI}])(?:[\ufe0e\ufe0f]?\u200d(?=[{_EMOJI}])|[\ufe0e\ufe0f])"
    "|(?<=[0-9#*])\ufe0f(?=\u20e3)"  # a keycap
    f"|(?<=[{_JOINING_SCRIPTS}])[{_JOINERS}](?=[{_JOINING_SCRIPTS}])"
    f"|(?<=[{_VIRAMAS}])[{_JOINERS}]"
    "|(?<=[\u1820-\u18aa])[\u180b-\u180f]"  # Mongolian letter forms
    "|(?<=[\u3400-\u9fff\U00020000-\U000323af])[\ufe00-\ufe02\U000e0100-\U000e01ef]"  # Han forms
    "|[\U0001f000-\U0001faff]"  # an emoji may be newer than this Python's Unicode tables
)


def printable(text: str) -> str:
    """A value as a terminal or a page should show it.

    Controls, direction marks, invisible characters, and blanks at either end are written as
    escapes. Wide and no-break spaces, and the joiners that a script or an emoji needs, are kept.
    """
    inner = text.strip()
    start = text.index(inner)
    before, after = text[:start], text[start + len(inner) :]
    return "".join([*map(_escape, before), printable_line(inner), *map(_escape, after)])


def printable_line(text: str) -> str:
    """As `printable`, for a line of a message, whose indentation is kept."""
    if text.isascii() and text.isprintable():
        return text
    kept = {at for match in _SPELLING.finditer(text) for at in range(*match.span())}
    return "".join(
        char if at in kept or _is_visible(char) else _escape(char) for at, char in enumerate(text)
    )


def _is_visible(char: str) -> bool:
    if _INVISIBLE.match(char):
        return False
    is_space = unicodedata.category(char) == "Zs"
    return char.isprintable() or is_space or bool(_VISIBLE_FORMATS.match(char))


def _escape(char: str) -> str:
    return r"\x20" if char == " " else ascii(char)[1:-1]
