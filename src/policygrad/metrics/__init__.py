"""What each update is logged as. Our trainer and the recorder for other trainers share it."""
