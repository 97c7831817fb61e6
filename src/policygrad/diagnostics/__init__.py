"""Why a run fails: the audit of an environment, the doctor, gradient measurements, and checks of a user's own code."""
