"""Many runs at once: seeds, comparisons, one change at a time, sweeps, the journal and lessons."""
