"""The files of Google's RAPPOR. docs/other-mechanisms.md describes them."""
