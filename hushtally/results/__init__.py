"""Everything after the noise: decoding and publishing. It never sees a report."""
