"""What an update learns from: shuffled minibatches of the rollout, or a replay of earlier ones."""
