"""Networks as users write them."""

import equinox as eqx
import jax
import jax.numpy as jnp


class Viewer(eqx.Module):
    conv: eqx.nn.Conv2d
    pool: eqx.nn.MaxPool2d
    dial: eqx.nn.Embedding
    mlp: eqx.nn.MLP

    def __call__(self, observation):
        seen = self.pool(jax.nn.relu(self.conv(observation["view"][None])))
        return self.mlp(jnp.concatenate([seen.ravel(), self.dial(observation["swapped"])]))


def with_equinox(key, observation_space):
    keys = jax.random.split(key, 3)
    conv, dial = eqx.nn.Conv2d(1, 2, 3, padding=1, key=keys[0]), eqx.nn.Embedding(2, 8, key=keys[1])
    return Viewer(conv, eqx.nn.MaxPool2d(2, 2), dial, eqx.nn.MLP(2 * 9 * 7 + 8, 16, 32, 1, key=keys[2]))


def with_flax(key, observation_space):
    from flax import nnx

    class Reader(nnx.Module):
        def __init__(self, rngs):
            self.conv, self.dial = nnx.Conv(1, 2, (3, 3), strides=2, rngs=rngs), nnx.Embed(2, 8, rngs=rngs)
            self.linear, self.norm = nnx.Linear(2 * 9 * 7 + 8, 32, rngs=rngs), nnx.LayerNorm(32, rngs=rngs)

        def __call__(self, observation):
            seen = nnx.relu(self.conv(observation["view"][..., None]))
            return nnx.relu(self.norm(self.linear(jnp.concatenate([seen.ravel(), self.dial(observation["swapped"])]))))

    return Reader(nnx.Rngs(key))


def plain(key, observation_space):
    return eqx.nn.Linear(observation_space.shape[0], 8, key=key)


def sorting(key, observation_space):
    return eqx.nn.Lambda(jnp.sort)


def not_flat(key, observation_space):
    return eqx.nn.Lambda(jnp.diag)


def not_a_pytree(key, observation_space):
    weights = jax.random.normal(key, observation_space.shape)
    return lambda observation: weights * observation
