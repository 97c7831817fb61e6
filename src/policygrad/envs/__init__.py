"""Environments as the trainer sees them.

What the user gave is a `provenance.source.Source`. `making.py` makes an environment from it, `task.py` describes that
one, and `vectorize.py` picks the adapter that steps its copies behind the `VectorEnv` protocol of `vector.py`.
"""
