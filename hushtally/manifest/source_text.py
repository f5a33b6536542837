"""Writes any text into source code, so that it stays text and hides nothing from a reader."""

import json
import re
import textwrap

_JAVA_WIDTH = 100
_JAVA_PIECE = 10_000  # a constant holds 65,535 bytes, and a character takes up to six


def quoted(text: str, language: str) -> str:
    """A string literal of Python, TypeScript or Go."""
    shown = _spelled_out(re.sub(r'["\\]', r"\\\g<0>", text), language)
    return f'"{shown}"'


def raw_json(document: str) -> str:
    """The same JSON in ASCII, with nothing that could end a raw string or be read as code in it."""

    def escaped(found: re.Match[str]) -> str:
        return f"\\u{ord(found[0]):04x}" if found[0].isascii() else json.dumps(found[0])[1:-1]

    return re.sub("[`'$\x7f-\U0010ffff]", escaped, document)


def comment(text: str, language: str) -> str:
    """One line for a docstring or a doc comment."""
    line = " ".join(text.split())
    if language == "python":
        return quoted(line, language)[1:-1]
    line = _spelled_out(line, "python")
    if language == "go":
        return re.sub(r"([`'])(?=\1)", r"\1 ", line)  # gofmt makes a curly quote of a pair
    if language == "typescript":
        return re.sub(r"[@<]|(?<=\*)/", r"\\\g<0>", line)
    # Java reads escapes even in comments, and older compilers do not expect UTF-8.
    return re.sub(r"[^ -~]|[&<>@*\\{}]", lambda found: f"&#{ord(found[0])};", line)


def _spelled_out(text: str, language: str) -> str:
    def escape(code: int) -> str:
        if code <= 0xFFFF:
            return f"\\u{code:04x}"
        return f"\\u{{{code:x}}}" if language == "typescript" else f"\\U{code:08x}"

    return "".join(each if each.isprintable() else escape(ord(each)) for each in text)


def javadoc(text: str, indent: int) -> str:
    """A doc comment for a line that is indented already, wrapped as google-java-format does."""
    line, margin = comment(text, "java"), " " * indent
    if len(short := f"/** {line} */") <= _JAVA_WIDTH - indent:
        return short
    width = _JAVA_WIDTH - indent - len(" * ")
    lines = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
    return f"\n{margin} *".join(["/**", *(f" {each}" for each in lines), "/"])


def java_string(text: str) -> str:
    """An expression in ASCII, with the marks of `folded`."""
    if len(text) <= _JAVA_PIECE:
        return json.dumps(text)
    pieces = (json.dumps(text[at : at + _JAVA_PIECE]) for at in range(0, len(text), _JAVA_PIECE))
    return 'String.join(\t"", \f' + ", \f".join(pieces) + ")"


def folded(line: str) -> str:
    """Breaks a long line of Java at its marks, as google-java-format does.

    It breaks at each tab until the rest fits, but at a vertical tab first if the part before the
    tab is too long. If the rest still does not fit, it breaks at every form feed. Modifiers end
    at a bell, and get a line of their own if the type does not fit beside them.
    """
    margin = " " * (len(line) - len(line.lstrip(" ")))
    if len(flat := _unmarked(line)) <= _JAVA_WIDTH:
        return flat
    if "\a" in line and len(_unmarked(re.split("[\t\v]", line)[0]).rstrip()) > _JAVA_WIDTH:
        modifiers, rest = line.split(" \a")
        return f"{modifiers}\n{folded(margin + rest)}"
    head = line.partition("\t")[0]
    mark = "\v" if "\v" in head and len(_unmarked(head).rstrip()) > _JAVA_WIDTH else "\t"
    if mark not in line:
        return line.replace(" \f", f"\n{margin}")
    head, rest = line.split(mark, 1)
    return f"{_unmarked(head).rstrip()}\n{folded(f'{margin}    {rest}')}"


def _unmarked(line: str) -> str:
    return re.sub("[\a\t\v\f]", "", line)
