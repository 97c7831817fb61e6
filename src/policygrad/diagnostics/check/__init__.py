"""Test someone's own GAE function: find how to call it, then the fewest known faults that explain its output."""
