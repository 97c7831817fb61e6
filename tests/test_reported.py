"""Troubles that people have met in training, each with its right outcome."""

import dataclasses
import json
import random
import re
import time
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from cases import battery, reported
from gymnasium import spaces
from helpers import CASES, cli, metrics, python, same_weights

import policygrad
from policygrad import BadInput, EnvironmentFault
from policygrad.runs.checkpoints import read_policy

# Masks


class ThreeDoors(reported.Lamp):
    """The lit door pays, unless it is barred. Trying a barred one is an error."""

    action_space = spaces.Discrete(3)

    def look(self):
        self.legal = np.arange(3) != self.np_random.integers(3)
        return super().look()

    def pay(self, action):
        assert self.legal[action], "an illegal move"
        return super().pay(action)


class ByMethod(ThreeDoors):
    def action_masks(self):
        return self.legal.tolist()


class InObservation(ThreeDoors):
    def __init__(self, key, mask_space):
        self.key = key
        self.observation_space = spaces.Dict({key: ThreeDoors.observation_space, "action_mask": mask_space})

    def look(self):
        return {self.key: super().look(), "action_mask": self.legal.astype(self.observation_space["action_mask"].dtype)}


MASKED = {
    "sb3-contrib": lambda: gym.wrappers.RecordEpisodeStatistics(ByMethod()),
    "RLlib": lambda: InObservation("observations", spaces.Box(0, 1, (3,))),
    "PettingZoo": lambda: InObservation("observation", spaces.Box(0, 1, (3,), np.int8)),
}


@pytest.mark.parametrize("convention", MASKED)
def test_masks_in_the_ecosystems_forms(convention):
    run, env = policygrad.train(MASKED[convention], steps=3000), MASKED[convention]()
    session = onnxruntime.InferenceSession(str(policygrad.export(run)))
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        legal = env.unwrapped.legal
        if convention == "sb3-contrib":
            with pytest.raises(BadInput, match="action_mask="):
                run.policy.act(observation)
            action, feed = (
                run.policy.act(observation, action_mask=legal),
                {"observation": observation, "action_mask": legal},
            )
        else:
            action, feed = run.policy.act(observation), observation
        assert legal[action]
        assert session.run(["action"], {name: np.float32([part]) for name, part in feed.items()})[0] == action


def test_the_masked_battery_makes_no_illegal_move():
    battery.write_prices("prices.csv", days=60)
    assert policygrad.train(battery.Masked, steps=2000, eval_episodes=2).steps >= 2000


# Learning


@pytest.mark.slow
def test_correlated_noise_still_finds_the_best_policy():
    assert policygrad.train(reported.Seesaw, steps=50_000, noise_correlation=0.9).evaluation["greedy"] > 19


def test_measure_explores_as_training_did():
    taken = []

    class Watched(reported.Seesaw):
        def pay(self, action):
            taken.append(float(action[0]))
            return super().pay(action)

    run = policygrad.train(Watched, steps=1, num_envs=1, noise_correlation=0.9, initial_spread=0.2, actor_lr=1e-9)
    taken.clear()
    policygrad.measure(run, 100, env=Watched)
    episodes = np.reshape(taken, (-1, 10))
    assert np.corrcoef(episodes[:, :-1].ravel(), episodes[:, 1:].ravel())[0, 1] > 0.45


@pytest.mark.slow
def test_trpo_logs_and_bounds_the_whole_move_of_the_policy():
    """The observations drift, so the normaliser moves far at every update."""
    seen, policies = [], []

    class Drifting(reported.Seesaw):
        action_space, clock = spaces.Box(-9, 9, (1,)), 0

        def step(self, action):
            seen.append(self.shown)
            return super().step(action)

        def look(self):
            self.clock += 1
            self.shown = np.float32([self.t % 2 + self.clock / 100])
            return self.shown

    def compare_with_the_last(row):
        policies.append(policygrad.load("run"))
        if len(policies) > 1:
            batch = seen[-256:]
            before, after = (policy.act_batch(batch) / 9 for policy in policies[-2:])
            kl = np.mean((before - after) ** 2) / (2 * 0.1**2)
            assert kl == pytest.approx(row["kl"], rel=0.05, abs=1e-5)
            assert kl <= 0.0101

    settings = {"algo": "trpo", "spread": "fixed", "initial_spread": 0.1, "num_envs": 2, "rollout_steps": 128}
    policygrad.train(Drifting, out="run", steps=2000, callback=compare_with_the_last, **settings)
    assert len(policies) == 8
    assert max(row["kl"] for row in metrics("run")) > 0.005


@pytest.mark.slow
@pytest.mark.scores
def test_rare_values_are_told_apart():
    policy = policygrad.train(reported.RareAlarm).policy
    assert [policy.act([level]) for level in (1, 2)] == [1, 2]


def test_a_stuck_episode_hides_no_other_return():
    rows = metrics(policygrad.train(reported.SometimesStuck, steps=10_000).path)
    assert all(row["episodes"] for row in rows[1:5])
    assert sum(row["episodes"] for row in rows) > 400


def test_rows_keep_their_keys_when_no_episode_ends():
    (row, _) = metrics(policygrad.train(reported.Endless, steps=2000).path)
    assert (row["return"], row["return_std"], row["episode_length"]) == (None, None, None)


def test_the_best_is_chosen_by_its_own_episodes_and_carries_its_step():
    class Turns(reported.Lamp):
        """Its training copies come to pay for the wrong answer."""

        steps = 0

        def pay(self, action):
            self.steps += 1
            return super().pay(action) if self.steps < 512 else 1 - super().pay(action)

    run = policygrad.train(Turns, steps=12_000, eval_every=2048, eval_episodes=4, eval_env=reported.Lamp)
    scores = {row["steps"]: row["eval_return"] for row in metrics(run.path) if "eval_return" in row}
    best_step = max(step for step, score in scores.items() if score == 10)
    assert read_policy(run.path, best=True)[1]["steps"] == run.held_out["best_step"] == best_step < run.steps
    assert (run.held_out["best_greedy"], run.held_out["greedy"]) == (10, 0)


def test_load_on_a_live_run_is_up_to_date():
    values = []
    policygrad.train(
        "CartPole-v1", out="run", steps=20_000, callback=lambda _: values.append(policygrad.load("run").value([0] * 4))
    )
    assert len(set(values)) == len(values) == 20


@pytest.mark.slow
@pytest.mark.parametrize("source", ["numpy", "random", "torch", "its space", "an ignored seed"])
def test_any_usual_randomness_gives_the_same_weights_with_any_workers(source):
    torch = pytest.importorskip("torch") if source == "torch" else None

    class Noisy(reported.Lamp):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=None if source == "an ignored seed" else seed)

        def pay(self, action):
            if torch:
                return super().pay(action) + float(torch.rand(()))
            draws = {"numpy": np.random.randn, "random": random.random, "its space": self.action_space.sample}
            return super().pay(action) + draws.get(source, self.np_random.random)()

    random.seed(3)
    alone, shared = (policygrad.train(Noisy, steps=2048, workers=workers) for workers in (0, 2))
    assert same_weights(alone.path, shared.path)
    assert alone.evaluation == shared.evaluation
    assert random.random() == random.Random(3).random()


# Environments in JAX


@dataclasses.dataclass
class Homing(policygrad.JaxEnv):
    """It keeps a random key in its state."""

    wage: float = 1.0
    observation_space, action_space, max_episode_steps = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)), 5

    def reset(self, key):
        return {"place": jax.random.normal(key, (1,)), "key": key}

    def step(self, state, action, key):
        own, gust = jax.random.split(state["key"])
        return {"place": state["place"] + action + 0.1 * jax.random.normal(gust), "key": own}, self.wage, False

    def observe(self, state):
        return jnp.asarray(state["place"])


def test_a_changed_jax_environment_runs_as_it_is_now():
    env, returns = Homing(), []
    for env.wage in (1.0, 3.0):
        run = policygrad.train(env, steps=2048, algo="a2c", rollout_steps=128, hidden=[])
        returns.append((metrics(run.path)[1]["return"], run.evaluation["greedy"]))
    assert returns == [(5, 5), (15, 15)]
    assert policygrad.resume(run, env=env, steps=3072).resumed_from == 2048


@pytest.mark.slow
def test_64_bit_jax():
    code = f"""
import jax, sys
jax.config.update("jax_enable_x64", True)
sys.path.append({str(CASES.parent)!r})
import policygrad
from own_envs import Target
runs = [policygrad.train(env, steps=1024, eval_episodes=2, hidden=8, **more) for env, more in
        [(Target, {{}}), (Target, {{"backend": "gymnasium"}}), ("CartPole-v1", {{"algo": "dqn"}})]]
policygrad.resume(runs[0], steps=2048), policygrad.export(runs[0]), policygrad.measure(runs[0], 8)
print(jax.numpy.zeros(1).dtype)"""
    assert python(code) == "float64"


def test_jaxs_settings_are_left_as_they_were(cartpole):
    assert jax.config.jax_compilation_cache_dir is None
    assert jax.config.values["jax_cpu_enable_async_dispatch"]


# Exports


def input_types(run):
    model = onnx.load(policygrad.export(run))
    uses_float64 = "double" in onnx.printer.to_text(model.graph) or any(
        attribute.i == onnx.TensorProto.DOUBLE
        for node in model.graph.node
        for attribute in node.attribute
        if attribute.name == "to"
    )
    return [entry.type.tensor_type.elem_type for entry in model.graph.input], uses_float64


def test_float64_only_where_float32_cannot_carry_a_feature():
    run = policygrad.train(reported.Timestamp, steps=5000)
    session = onnxruntime.InferenceSession(str(policygrad.export(run)))
    assert session.run(["action"], {"observation": np.array([[1.7e9], [1.7e9 + 30]])})[0].tolist() == [0, 1]
    tank = policygrad.train(f"{CASES.parents[1]}/examples/tank.py:Tank", steps=1024)
    assert input_types(tank) == ([onnx.TensorProto.FLOAT], False)


def test_an_export_that_disagrees_with_the_policy_is_not_written(cartpole, monkeypatch):
    from policygrad.inference import onnx_ops

    monkeypatch.setitem(onnx_ops.OPS, "tanh", lambda model, x: model.node("Cos", x))
    with pytest.raises(policygrad.RunFailed, match="another action"):
        policygrad.export(cartpole, "wrong.onnx")
    assert not Path("wrong.onnx").exists()


# Dead ends


def test_a_short_run_on_an_endless_task_has_a_short_closing_score():
    steps = []

    class Counted(reported.Endless):
        def pay(self, action):
            steps.append(1)
            return super().pay(action)

    assert policygrad.train(Counted, steps=2000).evaluation["cut_episodes"]
    assert len(steps) < 2 * 2048


def test_a_run_too_short_to_end_an_episode_is_still_scored_on_whole_ones():
    class Long(reported.Lamp):
        def over(self):
            return self.t == 400

    assert policygrad.train(Long, steps=2000, eval_episodes=2).evaluation["cut_episodes"] == 0


def test_a_simulator_with_one_licence():
    with pytest.raises(BadInput, match="--num-envs 1"):
        policygrad.train(reported.OneLicence, out="run")
    assert not Path("run").exists()
    run = policygrad.train(reported.OneLicence, out="run", num_envs=1, steps=6000)
    assert run.evaluation["greedy"] == policygrad.evaluate(run)["greedy"] == 10
    assert any("eval_return" in row for row in metrics("run"))


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_step_that_blocks_is_named_with_its_line(workers):
    started = time.monotonic()
    with pytest.raises(EnvironmentFault, match=r"WaitsForAKey failed at step 10 .*reported.py, line \d+: time.sleep"):
        policygrad.train(reported.WaitsForAKey, workers=workers, worker_timeout=0.5)
    assert time.monotonic() - started < 50


def test_switches_work_with_every_command():
    run = policygrad.train(reported.Switches, steps=4000)
    assert policygrad.evaluate(run)["greedy"] == 10
    assert policygrad.resume(run, steps=5000).resumed_from == run.steps
    assert policygrad.measure(run, 16)["episodes"] == 16


@pytest.mark.slow
def test_bounds_that_stand_for_no_limit_are_named():
    done = cli("train", f"{CASES}/reported.py:MillionForNoLimit", "--steps", "10k", "--out", "run")
    first = json.loads(cli("doctor", "run", "--json").stdout)["findings"][0]
    assert re.search("bounds|action_space", done.stdout + done.stderr)
    assert re.search("bounds|action_space", first["evidence"] + first["fix"])
