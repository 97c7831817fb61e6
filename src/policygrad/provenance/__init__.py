"""Find the user's code, decide whether a run may name it, and tell whether it has changed."""
