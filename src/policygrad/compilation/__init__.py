"""Compile pure functions with XLA, with the operations that are slow on a CPU rewritten."""
