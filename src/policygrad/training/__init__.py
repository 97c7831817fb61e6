"""The one training loop. `trainer.py` does one update and records it; `loop.py` repeats that until the run ends."""
