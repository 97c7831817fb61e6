"""The environments that ship with policygrad."""
