"""Run folders for people who train elsewhere, so that `doctor`, `compare` and `report` can read their runs."""
