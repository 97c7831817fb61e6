"""What a run has saved stays true when the user edits their code, or starts from it."""

from pathlib import Path

import gymnasium as gym
import pytest
from cases import reported
from helpers import CASES
from projects import TINY, contents, write

import policygrad
from policygrad import BadInput
from policygrad.runs.checkpoints import latest_checkpoint

LAMP = f"""
import sys
sys.path.append({str(CASES)!r})
import reported

class Lamp(reported.Lamp):
    def pay(self, action):
        return {{}}
"""
NETWORK = """
import equinox as eqx, jax
def make(key, space):
    return eqx.nn.MLP(1, 4, 4, 1, activation=jax.nn.{}, key=key)
"""
LEARNS = {"num_envs": 4, "rollout_steps": 64, "hidden": 8, "actor_lr": 0.01, "lr_schedule": "constant"}


def test_after_a_reward_is_mended_the_best_is_picked_by_the_new_one():
    write("lamp.py", LAMP.format("float(action != self.lit)"))
    run = policygrad.train("lamp.py:Lamp", steps=1024, eval_every=512, max_episode_steps=10, **LEARNS)
    write("lamp.py", LAMP.format("float(action == self.lit) - 1"))
    scores = policygrad.resume(run, steps=6000).evaluation
    assert (scores["greedy"], scores["best_greedy"]) == (0, 0)


def test_the_replay_is_emptied_when_the_environment_changes_and_only_then():
    def replayed_rewards():
        return latest_checkpoint(Path("run"))[0]["buffer/rewards"].tolist()

    write("lamp.py", LAMP.format("1.0"))
    small = {"num_envs": 1, "hidden": 8, "gradient_steps": 1, "eval_episodes": 1}
    policygrad.train("lamp.py:Lamp", algo="dqn", steps=32, out="run", **small)
    policygrad.resume("run", steps=64)
    assert replayed_rewards() == [1] * 64

    write("lamp.py", LAMP.format("1 / 0"))
    with pytest.raises(policygrad.EnvironmentFault):
        policygrad.resume("run", steps=96)
    assert replayed_rewards() == [1] * 64

    write("lamp.py", LAMP.format("2.0"))
    assert "replay" in [each["setting"] for each in policygrad.resume("run", steps=96).decided]
    policygrad.resume("run", steps=128)
    assert replayed_rewards() == [2] * 64


def test_an_edited_network_is_refused_and_the_run_stays_as_it_was():
    write("net.py", NETWORK.format("tanh"))
    policygrad.train(reported.Lamp, network="net.py:make", out="run", **TINY)
    before = {file: data for file, (data, _) in contents("run").items()}
    write("net.py", NETWORK.format("sigmoid"))
    for attempt in (
        lambda: policygrad.resume("run", steps=128, network="net.py:make"),
        lambda: policygrad.resume_seeds("run", steps=128),
        lambda: policygrad.measure("run"),
        lambda: policygrad.train(reported.Lamp, start_from="run", **TINY),
    ):
        with pytest.raises(BadInput, match="no longer computes"):
            attempt()
    assert {file: data for file, (data, _) in contents("run").items()} == before
    write("net.py", NETWORK.format("tanh") + "UNUSED = 1")
    assert policygrad.resume("run", steps=128).steps == 128


@pytest.fixture(scope="module")
def perfect(tmp_path_factory):
    return policygrad.train(reported.Lamp, steps=2048, audit=False, out=tmp_path_factory.mktemp("lamp") / "r", **LEARNS)


@pytest.mark.parametrize("steps", [64, 2048], ids=["too short to evaluate", "evaluated"])
def test_the_policy_that_a_run_starts_from_is_a_candidate_for_the_best(perfect, steps):
    class Misleads(reported.Lamp):
        """It teaches the opposite in training, whose seeds are not those of the evaluations."""

        def reset(self, *, seed=None, options=None):
            self.misleads = self.misleads if seed is None else 11_000 < seed < 2**31
            return super().reset(seed=seed)

        def pay(self, action):
            return super().pay(action ^ self.misleads)

    hasty = {"actor_lr": 0.3, "clip_range": 1e6, "num_envs": 2, "rollout_steps": 32, "entropy_coef": 3}
    run = policygrad.train(Misleads, start_from=perfect.path, steps=steps, **hasty)
    assert run.evaluation["greedy"] < 10 == run.evaluation["best_greedy"]
    assert policygrad.evaluate(run, 20, best=True, env=reported.Lamp)["greedy"] == 10


def lamps(wrapper=gym.Wrapper):
    return gym.vector.SyncVectorEnv([lambda: wrapper(reported.Lamp())] * 2)


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_running_statistics_outside_the_policy_are_refused(name):
    single, vector = getattr(gym.wrappers, name), getattr(gym.wrappers.vector, name)
    nested = gym.wrappers.vector.RecordEpisodeStatistics(vector(lamps()))
    for env in (nested, lamps(single), lambda: gym.wrappers.TimeLimit(single(reported.Lamp()), 5)):
        with pytest.raises(BadInput, match=f"wrapped in {name}.*Remove"):
            policygrad.train(env, **TINY)
    with pytest.raises(BadInput, match=name):
        policygrad.train(reported.Lamp, eval_env=lambda: single(reported.Lamp()), **TINY)
    frozen = single(reported.Lamp())
    frozen.update_running_mean = False
    assert policygrad.train(frozen, **TINY).steps == 64
