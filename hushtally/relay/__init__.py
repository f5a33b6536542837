"""The relay: holds envelopes that it cannot read, adds cover, and delivers each crowd whole."""
