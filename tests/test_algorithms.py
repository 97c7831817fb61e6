"""What is particular to single algorithms. Nothing outside an algorithm's file knows its name."""

import ast

import gymnasium as gym
import pytest
from helpers import TESTS, metrics
from safetensors.numpy import load_file

import policygrad
from policygrad.algorithms import ALGORITHMS

SOURCE = TESTS.parent / "src" / "policygrad"


def test_no_code_compares_the_name_of_an_algorithm():
    def names_one(node):
        return any(isinstance(part, ast.Constant) and part.value in tuple(ALGORITHMS) for part in ast.walk(node))

    comparisons = [
        f"{file.name}:{node.lineno}"
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Compare | ast.Match)
        and names_one(node)
        and not ("lessons" in file.parts or file.stem.startswith("format_"))
    ]
    assert comparisons == []


class PaysForEver(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return [1.0], {}

    def step(self, action):
        return [1.0], 1.0, False, False, {}


DQN = {"algo": "dqn", "hidden": 8, "normalize_rewards": False, "actor_lr": 0.05, "eval_episodes": 1, "n_steps": 1}


def test_dqn_bootstraps_from_its_target_network():
    """A target that stands still is worth about 0, so the value settles at one reward, and not at 1 / (1 - gamma)."""
    still, following = (
        policygrad.train(PaysForEver, steps=5000, gamma=0.8, target_rate=rate, **DQN).policy.value([1.0])
        for rate in (1e-9, 0.1)
    )
    assert (still, following) == (pytest.approx(1, abs=0.1), pytest.approx(5, abs=0.1))


def test_dqn_resumed_with_a_new_gamma_uses_it_for_its_old_replay_too():
    settings = DQN | {"n_steps": 3, "target_rate": 0.1}
    policygrad.train(PaysForEver, out="run", steps=10_000, gamma=0.9, lr_schedule="constant", **settings)
    assert policygrad.resume("run", steps=12_000, gamma=0.5).policy.value([1.0]) == pytest.approx(2, abs=0.2)


def test_a_checkpoint_holds_only_the_filled_part_of_the_replay():
    run = policygrad.train(PaysForEver, steps=512, **DQN)
    assert len(load_file(max((run.path / "checkpoints").iterdir()))["buffer/rewards"]) == 512


@pytest.mark.slow
def test_target_kl_ends_the_epochs_early():
    free, bounded = (
        [row["kl"] for row in metrics(policygrad.train("CartPole-v1", steps=5000, clip_range=5, **more).path)]
        for more in ({}, {"target_kl": 0.002})
    )
    assert max(bounded) < 0.02 < 0.1 < max(free)
