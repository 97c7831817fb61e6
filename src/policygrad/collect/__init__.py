"""A policy and environments in, one `Rollout` out."""
