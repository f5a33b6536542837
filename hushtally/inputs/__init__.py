"""Finds a run's report files, and knows whether they are whole."""
