"""The record of budgets, charges and noisy tallies. It holds nothing exact."""

from hushtally.privacy.ledger.ledger import Ledger

__all__ = ["Ledger"]
