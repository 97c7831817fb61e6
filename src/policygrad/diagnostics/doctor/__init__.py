"""Metrics in, findings out. `rules/` holds one small pure function per cause."""
