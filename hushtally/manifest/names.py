"""Turns the names and values of a configuration into identifiers that suit every language."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

_LONGEST = 50  # Java makes a file's name of a metric's and a field's
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+")
_ONLY_WORDS = re.compile(r"[A-Za-z0-9]+([ _./-][A-Za-z0-9]+)*")
_SNAKE_CASE = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")


@dataclass(frozen=True)
class Name:
    text: str
    snake: str
    pascal: str

    @property
    def camel(self) -> str:
        return self.pascal[0].lower() + self.pascal[1:]


def names_of(texts: Sequence[str], *, are_values: bool = False) -> list[Name]:
    """Names that differ in every style, and also where a file system ignores letter case.

    A name depends on its own text alone, unless two texts differ only in case and separators. Then
    the one in snake case, or else the first, keeps it. The other ends in a hash of its text, as
    does any text that is more than its ASCII words: "c++" must never be taken for "c".
    """
    names: dict[str, Name] = {}
    taken: set[str] = set()
    for text in sorted(texts, key=lambda each: not _SNAKE_CASE.fullmatch(each)):
        words = [each.lower() for each in _WORD.findall(text[:_LONGEST])]
        if not are_values and words and words[0][0].isdigit():
            words[0] = f"n{words[0]}"
        name = _name(text, words, are_values)
        is_whole = len(text) <= _LONGEST and bool(_ONLY_WORDS.fullmatch(text))
        while not is_whole or name.pascal.lower() in taken:
            words.append("x" + hashlib.sha256(text.encode()).hexdigest()[:8])
            name, is_whole = _name(text, words, are_values), True
        names[text] = name
        taken.add(name.pascal.lower())
    return [names[each] for each in texts]


def _name(text: str, words: list[str], is_value: bool) -> Name:
    snake = "_".join(words)
    # Versions 1.10 and 11.0 stay apart. Other names have no underscore, so one can join them.
    spaced = re.sub(r"(?<!\d)_|_(?!\d)" if is_value else "_", " ", snake)
    return Name(text, snake, "".join(each.capitalize() for each in spaced.split()))
