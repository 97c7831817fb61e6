"""Run folders in, plots and a page out."""
