"""Hindsight replay against the environment's own answers, and replay on disk."""

import contextlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import policygrad
from benchmarks.goal_tasks import FlipBits
from policygrad.errors import EnvironmentFault
from policygrad.inference.noise import draw_noise
from policygrad.runs.checkpoints import latest_checkpoint
from policygrad.training.planning.plan import Plan
from policygrad.training.trainer import Trainer

COST, CRASH, LENGTH = 0.25, 10, 12


class Walk(gym.Env):
    """Walk to a goal on a line. Going right costs extra, and -3 is a pit. It observes its episode, and the time."""

    observation_space = spaces.Dict(
        achieved_goal=spaces.Box(-20, 20, (1,)), desired_goal=spaces.Box(-20, 20, (1,)), when=spaces.Box(0, 1e7, (2,))
    )
    action_space = spaces.Discrete(2)
    ends_at_goal = True

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal, self.steps = 0, self.np_random.integers(2, 5), 0
        self.episode = self.np_random.integers(10**7)
        return self.observe(), {}

    def step(self, action):
        self.at, self.steps = self.at + 2 * action - 1, self.steps + 1
        reward, terminated = self.outcome(self.at, self.goal, action)
        return self.observe(), reward, terminated, self.steps == LENGTH, {}

    @classmethod
    def outcome(cls, at, goal, action):
        return (at == goal) - 1.0 - COST * action - CRASH * (at == -3), (at == -3) | (cls.ends_at_goal & (at == goal))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def observe(self):
        return {"achieved_goal": [self.at], "desired_goal": [self.goal], "when": [self.episode, self.steps]}


class GoesOn(Walk):
    ends_at_goal = False


class MovesItsGoal(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        self.goal += 1
        return False


class LeavesEndsUnwritten(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        raise NotImplementedError


class ScoresMisses(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -super().compute_reward(achieved_goal, desired_goal, info)


class OneGoalAtATime(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.full(len(achieved_goal), np.array_equal(achieved_goal, desired_goal) - 1.0)


class Counted(Walk):
    open = 0

    def __init__(self):
        Counted.open += 1

    def close(self):
        Counted.open -= 1


@contextlib.contextmanager
def trainer_of(env, **settings):
    plan = Plan.new(env, {"algo": "dqn", "hidden": 8, "rollout_steps": 5, "num_envs": 3} | settings)
    with Trainer.open(plan.create(Path("run")), plan) as trainer:
        yield trainer


def sampled_after_random_steps(env, **settings):
    with trainer_of(env, replay_size=1000, epsilon=1, **settings) as trainer:
        rng = np.random.default_rng(0)
        for _ in range(100):
            noise = draw_noise(rng, trainer.task.actions, 5, 3, epsilon=1)
            rollout = trainer.runner.collect(trainer.progress.state.agent, None, noise, rng).rollout
            for _ in range(2):  # as after an interruption
                trainer.replay.add(rollout, trainer.progress.steps)
            trainer.progress.steps, trainer.progress.updates = trainer.progress.steps + 15, trainer.progress.updates + 1
        return trainer.replay.sample(rng), trainer.replay.to_tensors(trainer.replay.held)


@pytest.mark.parametrize("env", [Walk, GoesOn, MovesItsGoal, LeavesEndsUnwritten, ScoresMisses, OneGoalAtATime])
def test_relabelled_steps_get_the_rewards_and_ends_that_the_environment_would_give(env):
    batch, stored = sampled_after_random_steps(env)
    (_, goal, episode, step), (at, next_goal, _, _) = batch.inputs["numbers"].T, batch.next_inputs["numbers"].T
    rewards, terminated = env.outcome(at, goal, batch.actions["choices"].T[0])
    assert np.array_equal(goal, next_goal)
    assert np.array_equal(batch.rewards.T, rewards)
    assert np.array_equal(batch.discounts.T == 0, terminated)

    # A goal is the episode's own, or a place that it came to later, in this rollout or another.
    rows = np.concatenate([stored["inputs/numbers"], stored["finals/numbers"]])
    waits = []
    for new, own, now in list(zip(goal.ravel(), episode.ravel(), step.ravel()))[::5]:
        later = rows[(rows[:, 2] == own) & (rows[:, 3] > now)]
        if new != later[0, 1]:
            waits.append(later[later[:, 0] == new, 3].min() - now)
    assert max(waits) > 5


@pytest.mark.parametrize("change", [lambda r: 100 * r, lambda r: r / 50 + 3, lambda r: -r])
def test_relabelled_rewards_pass_through_a_wrapper_too(change):
    batch, _ = sampled_after_random_steps(lambda: gym.wrappers.TransformReward(GoesOn(), change))
    at, goal, _, _ = batch.next_inputs["numbers"].T
    rewards, _ = GoesOn.outcome(at, goal, batch.actions["choices"].T[0])
    assert (at == goal).mean() > 0.2
    assert np.allclose(batch.rewards.T, change(rewards), atol=1e-4)


@pytest.mark.parametrize("change", [lambda r: 100 * r, lambda r: max(r, -0.25)], ids=["scaled", "clipped"])
def test_a_scale_is_followed_before_the_first_success(change):
    batch, stored = sampled_after_random_steps(lambda: gym.wrappers.TransformReward(FlipBits(30), change))
    assert set(stored["rewards"]) == {change(-1)}
    assert set(batch.rewards.ravel()) == {change(-1), 0}


@pytest.mark.parametrize(
    "rule",
    [
        lambda achieved, desired: (abs(achieved - desired) < 1.5) - 1.0,
        lambda achieved, desired: (achieved == desired + 100) - 1.0 + (abs(achieved - desired) < 1e-9) * (achieved < 0),
        lambda achieved, desired: -abs(achieved - desired),
    ],
    ids=["too lenient", "blind to real successes", "dense"],
)
def test_nothing_is_relabelled_where_real_rewards_contradict_the_rule(rule):
    class Disagrees(GoesOn):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return rule(achieved_goal, desired_goal)[..., 0]

    batch, stored = sampled_after_random_steps(Disagrees)
    _, goal, episode, _ = batch.inputs["numbers"].reshape(-1, 4).T
    assert set(zip(goal, episode)) <= set(map(tuple, stored["inputs/numbers"][:, 1:3]))


def test_every_copy_made_for_its_rule_is_closed():
    envs = gym.vector.AsyncVectorEnv([Counted] * 3, context="spawn")
    with contextlib.closing(envs), trainer_of(envs):
        pass
    assert Counted.open == 0


def test_a_longer_return_stops_at_the_new_goal():
    batch, _ = sampled_after_random_steps(Walk, n_steps=3, gamma=1)
    (start, goal, _, step), (at, _, _, next_step) = batch.inputs["numbers"].T, batch.next_inputs["numbers"].T
    steps = next_step - step
    rights = (steps + at - start) / 2
    assert set(steps.ravel()) == {1, 2, 3}
    assert np.array_equal(batch.rewards.T, (at == goal) - steps - COST * rights - CRASH * (at == -3))
    assert np.array_equal(batch.discounts.T == 0, (at == goal) | (at == -3))


def test_a_reward_that_needs_the_info_is_named():
    class NeedsInfo(Walk):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return -info["cost"]

    with pytest.raises(EnvironmentFault, match=r"compute_reward.*KeyError.*--no-hindsight"):
        policygrad.train(NeedsInfo, algo="dqn")


@pytest.mark.slow
@pytest.mark.scores
def test_hindsight_is_on_by_itself_and_solves_what_plain_replay_cannot():
    settings = {"algo": "dqn", "steps": 20_000, "env_args": {"bits": 10}, "eval_episodes": 50}
    plain, hindsight = (policygrad.train(FlipBits, **settings, **more) for more in ({"hindsight": False}, {}))
    assert plain.evaluation["info"]["is_success"] < 0.3 < 0.8 < hindsight.evaluation["info"]["is_success"]


@pytest.fixture
def segmented(monkeypatch):
    """A finished run whose replay has wrapped round, and the steps of each segment that it wrote."""
    from policygrad.training.checkpointing import replay_store

    written, write = [], replay_store.write_tensors
    monkeypatch.setattr(replay_store, "SEGMENT_BYTES", 4000)
    monkeypatch.setattr(replay_store, "write_tensors", lambda *a, **k: (written.append(a[0].name), write(*a, **k)))
    settings = {"algo": "dqn", "hidden": 8, "replay_size": 1000, "checkpoint_seconds": 0, "eval_episodes": 1}
    policygrad.train(Walk, out="run", steps=3072, **settings)
    return written


def test_each_step_is_written_once_and_old_segments_go(segmented):
    tensors, header = latest_checkpoint(Path("run"))
    (first, second), last = header["replay"][0], header["replay"][-1][1]
    assert len(set(segmented)) == len(segmented) > 20
    assert first <= 3072 - 1000 < second
    assert len(tensors.get("buffer/rewards", ())) == 3072 - last < second - first
    assert len(list(Path("run/replay").iterdir())) <= (1000 + 256) / (second - first) + 1


def test_a_run_goes_on_without_a_damaged_segment(segmented, caplog):
    Path("run/replay", segmented[-3]).write_bytes(b"torn")
    assert policygrad.resume("run", steps=3584).steps == 3584
    assert "is damaged. The replay goes on without the steps before" in caplog.text
