"""The evaluations of a run: those that pick the best policy, and the final one."""
