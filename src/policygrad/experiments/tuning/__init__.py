"""Search for settings within a given time, then judge the best of them against the defaults."""
