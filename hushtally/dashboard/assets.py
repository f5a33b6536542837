"""The page's templates and scripts, which are files of this package."""

import base64
import hashlib
import math
import re
from functools import cache
from importlib.resources import files

import jinja2

from hushtally.config.device_total import shown_total
from hushtally.dashboard import words
from hushtally.dashboard.links import view_of
from hushtally.text.printable import printable, printable_line

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hushtally.dashboard"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = words.level, words.number, words.odds, words.portion, shown_total
    times = words.about, words.span, words.spelt_span, words.when
    texts = printable, printable_line
    environment.filters |= {each.__name__: each for each in (*figures, *times, *texts)}
    environment.globals |= {"duration": words.duration, "roughly": words.roughly}
    environment.globals |= {"period": words.period, "counted": words.counted, "infinity": math.inf}
    environment.globals["view_of"] = view_of
    return environment


@cache
def script(entry: str) -> str:
    """A module with all that it imports, as one script. They then share their top-level names."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            source = files("hushtally.dashboard").joinpath("scripts", name).read_text("utf-8")
            for imported in _IMPORT.findall(source):
                add(imported)
            sources[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return '(() => {\n"use strict";\n' + "\n".join(sources.values()) + "})();"


def hash_source(text: str) -> str:
    """How a content security policy allows this script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
