"""The agent that a run begins with: a fresh one, an earlier policy, or the clone of a rule."""
