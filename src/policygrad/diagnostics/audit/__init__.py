"""Experiments on an environment, which find the slips that make it teach the wrong thing."""
