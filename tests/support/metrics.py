"""Metric tables that tests add to a configuration."""

# Format it with the bits, the cohorts and the candidates.
RAPPOR = """
[metrics.page]
mechanism = "rappor"
bits = {}
cohorts = {}
hashes = 2
f = 0.5
p = 0.5
q = 0.75
candidates = {}
budget = "app"
release_epsilon = 0.1
"""
