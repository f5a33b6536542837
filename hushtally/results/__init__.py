"""Everything after the noise: decoding, publishing and queries. It never sees a report."""
