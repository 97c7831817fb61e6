"""Environments as the trainer sees them. `task.py` describes one, and `vector.py` is how its copies are stepped."""
