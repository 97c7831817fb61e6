import gymnasium as gym
import jax
import numpy as np
import pytest
from scipy.stats import ks_2samp

from policygrad.envs.builtin.classic_control import CLASSIC_CONTROL
from policygrad.envs.task import TWINNED
from policygrad.training.planning.plan import Plan


def pump(name, state, env):
    """An action that adds energy, so that walls, speed limits and goals are reached."""
    forwards = state[3 if name.startswith("Acrobot") else 1] > 0
    space = env.action_space
    return (space.n - 1) * forwards if isinstance(space, gym.spaces.Discrete) else space.high * (1 if forwards else -1)


@pytest.mark.parametrize("name", CLASSIC_CONTROL)
def test_step_for_step(name):
    twin, env, rng = CLASSIC_CONTROL[name], gym.make(name), np.random.default_rng(0)
    assert (twin.observation_space, twin.action_space) == (env.observation_space, env.action_space)
    assert twin.max_episode_steps == env.spec.max_episode_steps == TWINNED[name][1]
    step, observe, ends = jax.jit(twin.step), jax.jit(twin.observe), 0
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(2000):
        state = np.array(env.unwrapped.state, np.float32)
        action = env.action_space.sample() if rng.random() < 0.2 else pump(name, state, env)
        observation, reward, terminated, truncated, _ = env.step(action)
        after, twin_reward, twin_terminated = step(state, action, None)
        np.testing.assert_allclose(observe(after), observation, rtol=1e-4, atol=1e-4)
        assert twin_reward == pytest.approx(reward, abs=1e-4)
        assert twin_terminated == terminated
        ends += terminated
        if terminated or truncated:
            env.reset()
    assert ends > 3 or name == "Pendulum-v1"


@pytest.mark.parametrize("name", CLASSIC_CONTROL)
def test_resets_have_the_same_range(name):
    env = gym.make(name).unwrapped
    real = np.array([(env.reset(seed=seed), env.state)[1] for seed in range(2000)], float)
    ours = np.asarray(jax.vmap(CLASSIC_CONTROL[name].reset)(jax.random.split(jax.random.key(0), 2000)))
    for mine, theirs in zip(ours.T, real.T):
        assert [mine.min(), mine.max()] == pytest.approx([theirs.min(), theirs.max()], abs=0.01 * np.ptp(theirs))
        assert ks_2samp(mine, theirs).pvalue > 1e-3


def test_auto_takes_a_twin_only_for_the_very_same_task(monkeypatch):
    assert Plan.new("Pendulum-v1", {}).backend == "compiled"
    for settings in ({"env_args": {"g": 3.0}}, {"max_episode_steps": 50}, {"workers": 1}):
        assert Plan.new("Pendulum-v1", settings).backend == "gymnasium"
    assert Plan.new(gym.wrappers.ClipAction(gym.make("Pendulum-v1")), {}).backend == "gymnasium"
    monkeypatch.setattr(gym.spec("Pendulum-v1"), "kwargs", {"g": 3.0})
    assert Plan.new("Pendulum-v1", {}).backend == "gymnasium"


@pytest.mark.parametrize(
    ("name", "patched", "value"),
    [
        ("Acrobot-v1", "acrobot.AcrobotEnv.LINK_MASS_2", 3.0),
        ("Acrobot-v1", "acrobot.wrap", lambda angle, low, high: angle),
        ("Pendulum-v1", "pendulum.DEFAULT_X", 0.1),
        ("CartPole-v1", "cartpole.CartPoleEnv.step", lambda self, action: None),
    ],
)
def test_a_patched_class_has_no_twin(name, patched, value, monkeypatch):
    assert Plan.new(name, {}).backend == "compiled"
    monkeypatch.setattr(f"gymnasium.envs.classic_control.{patched}", value)
    assert Plan.new(name, {}).backend == "gymnasium"


def test_an_id_registered_to_another_class_has_no_twin(monkeypatch):
    monkeypatch.setattr(gym.spec("CartPole-v1"), "entry_point", gym.spec("Acrobot-v1").entry_point)
    assert Plan.new("CartPole-v1", {}).backend == "gymnasium"
