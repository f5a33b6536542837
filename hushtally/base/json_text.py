"""JSON as hushtally writes it: indented, with exact decimals."""

import msgspec


def to_json(document: object) -> bytes:
    compact = msgspec.json.Encoder(decimal_format="number").encode(document)
    return msgspec.json.format(compact, indent=1) + b"\n"
