"""Answers from the ledger at no cost in budget: roll-ups, marginals, quantiles and differences."""
