"""A policy and environments in, and experience or scores out. `runner.py` has the signature of both back ends."""
