"""Starts Beam's engines."""
