"""Decides what a batch run reads and releases, and tells the operator what it did."""
