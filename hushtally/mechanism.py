"""The promised import path of `Mechanism`."""

from hushtally.mechanisms.interface import Mechanism

__all__ = ["Mechanism"]
