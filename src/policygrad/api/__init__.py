"""The Python form of each command. These functions wire the parts together; the command line prints the results."""
