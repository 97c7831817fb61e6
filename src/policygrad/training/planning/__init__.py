"""From what the user asked for to checked settings, an environment and an algorithm."""
