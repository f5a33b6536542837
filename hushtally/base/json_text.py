"""JSON as hushtally writes it: indented, with exact decimals."""

import msgspec


def to_json(document: object) -> bytes:
    """Encodes a document as indented JSON with a final newline. Decimals keep every digit."""
    compact = msgspec.json.Encoder(decimal_format="number").encode(document)
    return msgspec.json.format(compact, indent=1) + b"\n"
