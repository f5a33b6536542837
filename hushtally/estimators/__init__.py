"""From a noisy tally to estimates. All of it is post-processing, and costs no budget."""
