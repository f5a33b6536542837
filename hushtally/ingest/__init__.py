"""From stored bytes to valid reports."""
