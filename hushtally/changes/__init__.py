"""Finds the estimates that moved by more than their noise."""
