"""A `Rollout` in, new parameters and metrics out. `update.py` is the place to start reading."""
