"""On the compiled back end, a call makes many updates, and the host handles only their reports."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import metrics

import policygrad
from policygrad.algorithms.buffers.minibatches import shuffled_minibatches
from policygrad.metrics import device_episodes
from policygrad.metrics.episodes import EpisodeCounter, EpisodeTracker
from policygrad.training.planning.plan import Plan
from policygrad.training.train_step import counters_for, train_steps
from policygrad.training.trainer import Trainer


def opened(env="CartPole-v1", out="run", **settings):
    plan = Plan.new(env, settings)
    return Trainer.open(plan.create(Path(out)), plan)


def test_many_updates_run_in_a_call_and_the_state_stays_on_the_device():
    with opened(steps=10**7) as trainer:
        trainer.progress.advance(trainer.attempt())
        trainer.updater._pace.updates = 5
        with jax.transfer_guard("disallow"):
            attempt = trainer.attempt()
    assert len(attempt.records) == 5
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(attempt[1:]))


class Ledger(policygrad.JaxEnv):
    """Its state is as wide as asked. An episode's length is drawn at its reset. Rewards are NaN from `breaks_at` on."""

    observation_space, action_space = Box(0, 99, (2,)), Discrete(2)

    def __init__(self, width=2, breaks_at=10**9):
        self.width, self.breaks_at = width, breaks_at

    def reset(self, key):
        length = jax.random.randint(key, (), 2, 9) if self.breaks_at == 10**9 else 10**6
        return jnp.zeros(self.width).at[0].set(length)

    def step(self, state, action, key):
        state = state.at[1].add(1)
        return state, jnp.where(state[1] >= self.breaks_at, jnp.nan, 1.0), state[1] == state[0]

    def observe(self, state):
        return state[:2]


SMALL = {"algo": "a2c", "hidden": [], "rollout_steps": 8, "eval_episodes": 1, "audit": False}


def test_what_comes_back_is_as_large_for_any_number_of_environments():
    def report_bytes(num_envs):
        with opened(Ledger, str(num_envs), num_envs=num_envs, **SMALL) as trainer:
            train = functools.partial(train_steps, trainer.updater.setup)
            _, reports, _ = jax.eval_shape(train, *trainer.updater.inputs(trainer.progress), counters_for(0, 0))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(reports))

    assert report_bytes(2) == report_bytes(4096)


def test_a_large_state_is_reset_only_when_needed_and_gives_the_same_episodes():
    def rollout_and_memory(width):
        with opened(Ledger, str(width), env_args={"width": width}, **SMALL | {"rollout_steps": 200}) as trainer:
            rollout = trainer.updater._next_rollout(trainer.progress)
            (program,) = trainer.updater._look._variants.values()
        return rollout, program.memory_analysis().temp_size_in_bytes

    (small, _), (large, memory) = map(rollout_and_memory, (2, 10_000))
    assert np.array_equal(small.inputs["numbers"], large.inputs["numbers"]) and small.terminated.sum() > 200
    assert memory < 10 * 8 * 10_000 * 4


def test_the_updates_before_a_fault_in_the_same_call_are_kept():
    with pytest.raises(policygrad.EnvironmentFault, match=r"step 83 \(copy 0\): the reward is not finite.*step 640"):
        policygrad.train(Ledger, env_args={"breaks_at": 83}, steps=10**7, out="run", **SMALL)
    assert len(metrics("run")) == 10
    assert all(np.isfinite(array).all() for array in policygrad.load("run").weights.values())


def test_the_device_counts_episodes_as_the_host_does():
    rng, trackers = np.random.default_rng(0), (EpisodeTracker(), EpisodeTracker())
    counter, episodes, tally = (
        EpisodeCounter(6),
        device_episodes.OpenEpisodes.none(6),
        jax.jit(device_episodes.tally, static_argnums=4),
    )
    for update in range(60):
        valid = rng.random((5, 6)) < 0.9
        rewards, ended = (1000 + rng.random((5, 6), np.float32)) * valid, rng.random((5, 6)) < 0.1
        episodes, table = tally(episodes, rewards, ended, valid, None)
        on_host = trackers[0].add(update, counter.tally(rewards, ended, valid))
        on_device = trackers[1].add(update, jax.device_get(table).to_tally())
        np.testing.assert_allclose(*(np.array(list(row.values()), float) for row in (on_device, on_host)), 1e-4, 5)
        assert on_device["episodes"] == on_host["episodes"]
    assert trackers[0].longest == trackers[1].longest > 20


def test_short_episodes_wait_for_long_ones_that_span_hundreds_of_updates():
    episodes, tracker, lengths = device_episodes.OpenEpisodes.none(4), EpisodeTracker(), np.array([40, 300, 40, 300])
    tally, valid = jax.jit(device_episodes.tally, static_argnums=4), np.ones((1, 4), bool)
    for update in range(300):
        episodes, table = tally(
            episodes, np.float32(valid), (update + 1 == lengths)[None], update < lengths[None], None
        )
        row = tracker.add(update, jax.device_get(table).to_tally())
        assert row["return"] == (170 if update == 299 else None)


@pytest.mark.parametrize("steps", [7, 12])
def test_every_epoch_is_a_uniform_shuffle(steps):
    epochs = np.asarray(shuffled_minibatches(jax.random.key(0), (steps, 1), 20_000, steps, recurrent=False))[:, 0]
    assert (np.sort(epochs) == np.arange(steps)).all()
    pairs = np.bincount(epochs[:, 0] * steps + epochs[:, 1], minlength=steps**2).reshape(steps, steps)
    expected, counts = 20_000 / (steps * (steps - 1)), pairs[~np.eye(steps, dtype=bool)]
    assert abs(counts - expected).max() < 4.5 * expected**0.5
