"""What an update learns from, chosen on the host: minibatches of the rollout, or samples of earlier ones."""
