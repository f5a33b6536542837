"""The files of Google's RAPPOR. docs/rappor.md describes them."""
