"""Measure the bias and variance of gradients, and check other people's estimators."""
