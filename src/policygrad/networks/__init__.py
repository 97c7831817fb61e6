"""Networks as pure JAX functions, built from parts. `actor_critic.py` puts the parts together."""
