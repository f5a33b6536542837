"""What the collector and the relay share as servers that devices post to."""
