"""Predicts errors and privacy before any report is collected."""
