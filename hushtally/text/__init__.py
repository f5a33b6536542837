"""Results as text for people to read."""
