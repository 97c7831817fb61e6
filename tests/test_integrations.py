"""The doctor for people who train elsewhere."""

import gymnasium as gym
import numpy as np
import pytest
from cases.inventory import Inventory, score
from helpers import metrics

import policygrad


def test_a_loop_of_ones_own_is_advised_in_its_own_names():
    with policygrad.Recorder("run", {"step_size": 0.1}, names={"actor_lr": "step_size"}) as recorder:
        for update in range(30):
            recorder.update(steps=100 * update + 100, episode_returns=[9, 10], kl=3.0)
    diagnosis = policygrad.diagnose("run")
    assert (diagnosis.findings[0].id, diagnosis.findings[0].change) == ("step_too_large", {"step_size": 3e-4})
    assert diagnosis.unjudged["critic_lags"] == "value_mean"
    assert "Could not judge" in policygrad.write_report("run").read_text()
    with pytest.raises(policygrad.BadInput, match="no policy"):
        policygrad.load("run")


def test_the_recorder_derives_metrics_from_arrays():
    with policygrad.Recorder("run", {"gamma": 0.5}) as recorder:
        recorder.update(rewards=[1, 1, 2], values=[2, 2, 2])
        with pytest.raises(policygrad.BadInput, match="Did you mean entropy"):
            recorder.update(steps=1, entropi=1)
    (row,) = metrics("run")
    assert (row["steps"], row["return"], row["return_to_go_mean"], row["return_to_go_std"]) == (3, 4, 2, 0)


def test_with_no_data_no_rule_passes_judgement():
    with policygrad.Recorder("run") as recorder:
        recorder.update(steps=10)
    diagnosis = policygrad.diagnose("run")
    assert diagnosis.findings == []
    assert len(diagnosis.unjudged) >= 18


@pytest.mark.slow
@pytest.mark.scores
def test_stable_baselines_on_the_inventory_task():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def train(name, wrap):
        env = wrap(DummyVecEnv([Inventory]))
        model = sb3.PPO("MultiInputPolicy", env, seed=0).learn(20_000, callback=policygrad.SB3Callback(name))
        see = getattr(env, "normalize_obs", lambda observation: observation)
        return score(lambda observation: int(model.predict(see(observation), deterministic=True)[0]))

    before = train("before", lambda env: env)
    first = policygrad.diagnose("before").findings[0]
    assert (first.id, first.change) == ("actor_starved", {"norm_reward": True})
    assert first.command == "env = VecNormalize(env, norm_obs=False, norm_reward=True)"
    assert train("after", lambda env: VecNormalize(env, norm_obs=False, norm_reward=True)) > before + 3000
    assert policygrad.compare("before", "after")["difference"] > 0


def test_the_callback_leaves_stable_baselines_unchanged():
    sb3 = pytest.importorskip("stable_baselines3")
    models = [
        sb3.A2C("MlpPolicy", "Pendulum-v1", seed=0).learn(400, callback=callback)
        for callback in (None, policygrad.SB3Callback("run"))
    ]
    assert np.array_equal(*(model.policy.parameters_to_vector() for model in models))
    assert all(row["kl"] > 0 and row["spread"] > 0 for row in metrics("run"))


class Narrow(gym.Env):
    """Episodes of ten steps, in which two of each part's eight choices are legal."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, parts=1):
        self.action_space = gym.spaces.Discrete(8) if parts == 1 else gym.spaces.MultiDiscrete([8] * parts)
        self.mask = np.tile(np.arange(8) < 2, parts)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age / 10]), 1.0, self.age == 10, False, {}

    def action_masks(self):
        return self.mask


SHORT = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}


@pytest.mark.parametrize(
    ("second", "reset"),
    [("same callback", False), ("same callback with no path", True), ("new callback", True), ("loaded model", False)],
)
def test_a_second_learn_adds_to_the_run(second, reset):
    sb3 = pytest.importorskip("stable_baselines3")
    callback = policygrad.SB3Callback(None if "no path" in second else "run")
    model = sb3.PPO("MlpPolicy", Narrow(), **SHORT).learn(32, callback=callback)
    if second == "loaded model":
        model.save("model")
        model = sb3.PPO.load("model", Narrow())
    again = callback if "same" in second else policygrad.SB3Callback("run")
    model.learn(32, callback=again, reset_num_timesteps=reset)
    rows = metrics(callback.path)
    assert [row["steps"] for row in rows] == [16, 32, 48, 64]
    assert {row["return"] for row in rows} == {None, 10}
    with pytest.raises(policygrad.BadInput, match="never overwritten"):
        sb3.PPO("MlpPolicy", Narrow(), **SHORT).learn(32, callback=policygrad.SB3Callback(callback.path))


@pytest.mark.parametrize(("name", "parts"), [("RecurrentPPO", 1), ("MaskablePPO", 1), ("MaskablePPO", 2)])
def test_sb3_contrib_is_recorded_as_it_acts(name, parts):
    contrib = pytest.importorskip("sb3_contrib")
    from stable_baselines3.common.vec_env import DummyVecEnv

    policy, legal = ("MlpPolicy", 2) if name == "MaskablePPO" else ("MlpLstmPolicy", 8)
    models = [
        getattr(contrib, name)(policy, DummyVecEnv([lambda: Narrow(parts)] * 2), **SHORT).learn(64, callback=callback)
        for callback in (None, policygrad.SB3Callback("run"))
    ]
    assert np.array_equal(*(model.policy.parameters_to_vector() for model in models))
    for row in metrics("run"):
        assert row["max_entropy"] == pytest.approx(parts * np.log(legal))
        assert row["entropy"] == pytest.approx(row["max_entropy"], rel=0.01)
        assert abs(row["kl"]) < 0.01
