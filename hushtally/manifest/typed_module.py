"""A source file that holds the manifest, and typed calls for each of its metrics."""

import json
import keyword
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jinja2

from hushtally.base.json_text import to_json
from hushtally.config.model import Config
from hushtally.manifest import source_text
from hushtally.manifest.document import manifest_of
from hushtally.manifest.names import Name, names_of

# The lists for which every client library takes a Boolean.
_NO_AND_YES = [
    set(each.split())
    for each in ("no yes", "false true", "off on", "n y", "disabled enabled", "0 1")
]
_PURPOSES = {
    "set": "holds the value for the next report",
    "sample": "keeps one of the values since the last report, each as likely as any other",
    "count": "adds to the number that the next report holds",
    "add": "adds an item to the set",
    "segment": "sets what the reports say in the clear, such as the version of the app",
}


@dataclass(frozen=True)
class Type:
    kind: str  # "boolean", "number", "text" or "listed"
    name: str = ""
    prefix: str = ""  # of Go's variables
    values: Sequence[Name] = ()


@dataclass(frozen=True)
class Call:
    verb: str  # the client library's method
    type: Type
    purpose: str
    field: Name | None = None
    takes_many: bool = False


@dataclass(frozen=True)
class TypedMetric:
    name: Name
    description: str
    calls: Sequence[Call]

    @property
    def lists(self) -> list[Type]:
        return list({each.type.name: each.type for each in self.calls if each.type.values}.values())


def typed_module(config: Config, language: str) -> bytes:
    manifest = manifest_of(config)
    entries, document = manifest["metrics"], to_json(manifest).decode()
    metrics = [
        TypedMetric(
            name,
            entries[name.text]["description"].strip() or f"The metric {name.text}.",
            list(_calls(name, entries[name.text])),
        )
        for name in names_of(list(config.metrics))
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hushtally.manifest"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "quoted": partial(source_text.quoted, language=language),
        "comment": partial(source_text.comment, language=language),
        "raw_json": source_text.raw_json,
        "compact": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
        "java_string": source_text.java_string,
        "javadoc": source_text.javadoc,
    }
    source = environment.get_template(f"{language}.jinja").render(
        manifest=document,
        metrics=sorted(metrics, key=lambda each: each.name.text),
        python_keywords=keyword.kwlist,
    )
    if language == "java":
        source = "\n".join(map(source_text.folded, source.split("\n")))
    return source.encode()


def _calls(name: Name, entry: Mapping[str, Any]) -> Iterator[Call]:
    def call(verb: str, taken: Type) -> Call:
        return Call(verb, taken, _PURPOSES[verb])

    kind = entry["kind"]
    taken = _type(entry["values"], f"{name.pascal}Value", name.pascal, is_item=kind == "set")
    if kind == "table":
        fields = {each["name"]: each["values"] for each in entry["fields"]}
        for field in names_of(list(fields)):
            joined = f"{name.pascal}_{field.pascal}"
            purpose = f"holds the field {field.text} for the next report"
            yield Call("set", _type(fields[field.text], joined, joined), purpose, field)
    elif kind == "set":
        yield call("add", taken)
        yield replace(call("set", taken), purpose="replaces the whole set", takes_many=True)
    else:
        taken = Type("number") if kind == "number" else taken
        yield call("set", taken)
        if not entry["lasting"] and taken.kind != "boolean":
            yield call("sample", taken)
        if not entry["lasting"] and kind == "number":
            yield call("count", taken)
    if entry["segments"]:
        yield call("segment", Type("text"))


def _type(values: list[str], name: str, prefix: str, *, is_item: bool = False) -> Type:
    if not values:
        return Type("text")
    is_pair = len(values) == 2 and {each.lower() for each in values} in _NO_AND_YES
    if is_pair and not is_item:
        return Type("boolean")
    return Type("listed", name, prefix, names_of(values, are_values=True))
