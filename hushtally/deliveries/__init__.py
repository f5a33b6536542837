"""The operator's side of a relay: sending terms, and fetching and opening deliveries."""
