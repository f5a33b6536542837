"""What a client prints and asks under HUSHTALLY_DEBUG, and the files that it must not change."""

import json
import re
from pathlib import Path
from typing import Any

from . import data
from .collector import Request
from .expecting import Json, MismatchError, expect, shown
from .traffic import check_headers

_ANY = "\0"
_CHECKED = ("fingerprint", "start", "window", "segments", "cells", "sigma")
_DRAWN = re.compile(r'("(?:body|retry_at)":\s*)("[0-9a-f]*"|[0-9.eE+]+)')


def expect_lines(printed: list[str], script: list[list[Any]], check_url: str) -> None:
    """In any order, since the check runs beside the delivery."""
    left = list(printed)
    for key, *arguments in script:
        filled = [{"*": _ANY, "URL": check_url}.get(each, each) for each in arguments]
        line = "hushtally: " + data.load("debug")[key].format(*filled)
        pattern = "[ -~]+".join(map(re.escape, line.split(_ANY)))
        found = next((each for each in left if re.fullmatch(pattern, each)), None)
        if found is None:
            raise MismatchError(f"expected {shown(line.replace(_ANY, '*'))} in {shown(left)}")
        left.remove(found)
    expect("further lines", left, [])


def expect_check(request: Request, base: str, metrics: Json, key: int) -> None:
    """It holds what the manifest holds, and nothing of the device."""
    expect("the check", [request.method, request.target], ["POST", f"{base}/v1/check"])
    check_headers(request, "application/json")
    expected: Json = {
        "metrics": {
            name: {each: entry[each] for each in _CHECKED if each in entry}
            for name, entry in metrics.items()
        }
    }
    if data.is_relayed(metrics):
        expected["public_key"] = data.load("relay")["keys"][key]["public_key"]
    try:
        expect("the check's body", json.loads(request.body), expected)
    except ValueError:
        raise MismatchError("the check's body is not JSON") from None


def files_in(folder: Path, port: int) -> Json:
    """Each file's content, without the port and what is drawn: the secret, batches and waits."""
    files: Json = {}
    for file in sorted(folder.glob("*")):
        text = file.read_text(errors="replace").replace(f"127.0.0.1:{port}", "SERVER")
        try:
            files[file.name] = json.loads(_DRAWN.sub(r"\1null", text))
        except ValueError:
            files[file.name] = len(text)
    files.pop("hushtally-lock", None)  # which may name its process
    files.update({"hushtally-secret": True} if "hushtally-secret" in files else {})
    return files
