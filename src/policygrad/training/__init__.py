"""The one training loop. `train_step.py` is an update as a pure function, and `updaters.py` runs it on either back end.
`trainer.py` records updates, `loop.py` repeats that until the run ends, and `jobs.py` starts and resumes runs."""
