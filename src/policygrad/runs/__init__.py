"""The run folder: write it safely, read it back, keep its checkpoints. Nothing here unpickles or runs code."""
