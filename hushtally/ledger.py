"""The promised import path of `Ledger`."""

from hushtally.privacy.ledger import Ledger

__all__ = ["Ledger"]
