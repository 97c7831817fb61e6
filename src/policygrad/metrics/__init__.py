"""What each update is logged as, in NumPy. Our trainer and the recorder for other trainers share it."""
