"""Pictures, categories, memory, Dict and Tuple actions and the user's own network, alone and together."""

import shutil
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from cases import shapes
from gymnasium import spaces
from helpers import TESTS, python, same_weights
from own_envs import Spaces

import policygrad
from policygrad import BadInput
from policygrad.collect.host import HostRunner
from policygrad.envs.adapters.serial import SerialVectorEnv
from policygrad.inference.noise import draw_noise
from policygrad.spaces import masks, tree
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec
from policygrad.training.planning.plan import Plan
from policygrad.training.starting.first_agent import fresh_agent

SMALL = {"rollout_steps": 32, "num_envs": 4, "epochs": 2, "hidden": 16, "eval_episodes": 2, "actor_lr": 0.01}


def assert_onnx_agrees(run, env, episodes=2):
    """Over whole episodes, each carrying its own memory."""
    session, policy = onnxruntime.InferenceSession(str(policygrad.export(run))), policygrad.load(run)
    inputs, outputs = (
        {entry.name: entry for entry in session.get_inputs()},
        [entry.name for entry in session.get_outputs()],
    )
    for seed in range(episodes):
        (observation, info), actor, over = env.reset(seed=seed), policy.start(), False
        state = np.zeros((1, inputs["state"].shape[1] if "state" in inputs else 0))
        while not over:
            feed = {leaf.name: [leaf.pick(observation)] for leaf in policy.observations.leaves}
            feed |= {"state": state, "action_mask": [info.get("action_mask")]}
            exported = dict(zip(outputs, session.run(outputs, {name: np.float32(feed[name]) for name in inputs})))
            action = actor.act(observation, action_mask=info.get("action_mask"))
            assert env.action_space.contains(action)
            for path, _ in tree.leaves(env.action_space):
                part = action
                for key in path:
                    part = part[key]
                np.testing.assert_allclose(exported[tree.dotted(("action", *path))][0], part, rtol=1e-3, atol=1e-3)
            state = exported.get("next_state")
            observation, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated


# Pictures


@pytest.mark.parametrize(
    ("space", "sides"),
    [
        (spaces.Box(0, 255, (64, 48, 3), np.uint8), (64, 48)),
        (spaces.Box(0, 255, (3, 64, 48), np.uint8), (64, 48)),
        (spaces.Box(0, 255, (210, 160), np.uint8), (210, 160)),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), (84, 84)),
        (spaces.Box(0, 255, (4, 40, 30, 3), np.uint8), (40, 30)),
        (spaces.Box(0, 1, (32, 32)), (32, 32)),
        (spaces.Box(0, 1, (10, 10, 4), bool), (10, 10)),
        (spaces.Box(0, 9, (6, 6, 12), np.int64), (6, 6)),
        (spaces.MultiBinary((8, 8, 2)), (8, 8)),
        (spaces.Box(-np.inf, np.inf, (30, 5)), None),
        (spaces.Box(0, 1, (30, 6)), None),
        (spaces.Box(0, 2, (3, 3), np.uint8), None),
        (spaces.Box(0, 255, (128,), np.uint8), None),
    ],
    ids=str,
)
def test_pictures_are_recognised_and_tables_are_not(space, sides):
    found = [(picture.height, picture.width) for picture in ObservationSpec(spaces.Dict(part=space)).images]
    assert found == ([sides] if sides else [])


def test_a_picture_of_fractions_in_a_space_of_bytes_is_refused():
    with pytest.raises(BadInput, match=r"0\.5, but its space has whole numbers"):
        ObservationSpec(spaces.Box(0, 255, (8, 8), np.uint8)).encode([np.full((8, 8), 0.5)])


def test_a_rollout_keeps_bytes_and_stores_each_picture_once():
    plan = Plan.new(shapes.Forage, {})
    envs, rng = SerialVectorEnv(plan.task, 8, 60), np.random.default_rng(0)
    noise = draw_noise(rng, plan.task.actions, 128, 8)
    runner = HostRunner(plan.algorithm, envs, range(8), None)
    rollout = runner.collect(fresh_agent(plan.algorithm, plan.settings), None, noise, rng).rollout
    envs.close()
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(rollout)) < 1.2 * 1024 * 64 * 64 * 3


class Spot(gym.Env):
    """Say which half of a grey picture holds the bright spot. A dial beside it may swap the answers."""

    observation_space = spaces.Dict(view=spaces.Box(0, 255, (18, 14), np.uint8), swapped=spaces.Discrete(2))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column, swapped = self.np_random.integers([18, 14, 2])
        view, self.answer = np.zeros((18, 14), np.uint8), int(row >= 9) ^ swapped
        view[row, column : column + 3] = 255
        self.shown = {"view": view, "swapped": swapped}
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.answer), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", pytest.param("dqn", marks=pytest.mark.scores)])
def test_the_cnn_knows_where_things_are(algo):
    run = policygrad.train(Spot, algo=algo, steps=20_000 if algo == "ppo" else 8000, eval_episodes=100)
    assert run.evaluation["greedy"] >= 0.9
    assert_onnx_agrees(run, Spot(), episodes=20)


# Memory


def test_a_policy_with_memory_needs_an_episodes_actor():
    run = policygrad.train(shapes.Recall, memory="gru", steps=256, **SMALL)
    with pytest.raises(BadInput, match=r"policy\.start\(\)"):
        run.policy.act(np.zeros(5), action_mask=[1, 1, 1, 1])
    assert_onnx_agrees(run, shapes.Recall())


def test_every_policy_has_an_actor(cartpole):
    assert cartpole.policy.start().act([0, 0, 0.1, 1]) == 1


@pytest.mark.slow
@pytest.mark.scores
def test_a_gru_recalls_the_sign():
    assert (
        policygrad.train(shapes.Recall, memory="gru", steps=60_000, seed=7, eval_episodes=50).evaluation["greedy"] > 0.9
    )


class Echo(policygrad.JaxEnv):
    """Repeat the bit that showed one step ago. Only a time limit ends it, so every state is worth 1 / (1 - gamma)."""

    observation_space, action_space, max_episode_steps = spaces.Discrete(2), spaces.Discrete(2), 6

    def reset(self, key):
        return jnp.full(2, jax.random.randint(key, (), 0, 2))

    def step(self, state, action, key):
        return jnp.stack([jax.random.randint(key, (), 0, 2), state[0]]), 1.0 * (action == state[1]), False

    def observe(self, state):
        return state[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"memory": "gru", "backend": "compiled"},
        pytest.param({"memory": "gru", "backend": "gymnasium"}, marks=pytest.mark.slow),
        pytest.param(
            {"memory": "stack:2", "algo": "dqn", "backend": "gymnasium"}, marks=[pytest.mark.slow, pytest.mark.scores]
        ),
        pytest.param({"memory": "stack:3", "algo": "a2c"}, marks=pytest.mark.slow),
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_memory_is_reset_and_bootstrapped_at_a_time_limit(settings):
    run = policygrad.train(Echo, steps=16_000, gamma=0.7, **settings)
    assert run.evaluation["greedy"] == 6
    assert run.policy.start().value(1) == pytest.approx(1 / 0.3, rel=0.15)
    assert_onnx_agrees(run, Plan.new(Echo, {}).task.make())


@pytest.mark.slow
def test_memory_on_the_compiled_back_end_resumes_bit_for_bit():
    whole, part = (
        policygrad.train("CartPole-v1", memory="gru", steps=512, callback=stop, **SMALL)
        for stop in (None, lambda row: row["update"] < 2)
    )
    policygrad.resume(part)
    assert same_weights(whole.path, part.path)


# Dict and Tuple actions

NESTED = spaces.Dict(
    arm=spaces.Tuple((spaces.Discrete(3, start=1), spaces.Box(0, 5, (2,)))),
    lamps=spaces.MultiBinary(2),
    speed=spaces.Box(-4, 4, (), np.int32),
)


@pytest.mark.parametrize(
    "mask",
    [
        {"arm": ([0, 1, 1], None), "lamps": [2, 0]},
        {"arm": [np.int8([0, 1, 1]), None], "lamps": [[1, 1], [1, 0]], "speed": None},
        [0, 1, 1, 1, 1, 1, 0],
    ],
    ids=str,
)
def test_masks_for_the_discrete_parts_of_a_tree(mask):
    assert masks.legal_choices(mask, ActionSpec(NESTED)).astype(int).tolist() == [[0, 1, 1], [1, 1, 0], [1, 0, 0]]


def test_encoding_an_action_undoes_decoding_it():
    NESTED.seed(0)
    spec, actions = ActionSpec(NESTED), [NESTED.sample() for _ in range(9)]
    for action, again in zip(actions, spec.members(spec.encode(actions))):
        np.testing.assert_allclose(spaces.flatten(NESTED, again), spaces.flatten(NESTED, action), atol=1e-6)


def test_a_hybrid_action_is_learned():
    run = policygrad.train(shapes.Workshop, steps=20_000)
    assert run.evaluation["greedy"] > 0.8
    assert_onnx_agrees(run, shapes.Workshop())


class Everything(Spaces):
    def __init__(self):
        seen = spaces.Dict(
            view=spaces.Box(0, 255, (3, 20, 20), np.uint8), dials=spaces.Box(0, 1, (2,)), room=spaces.Discrete(4)
        )
        super().__init__(seen, NESTED)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"action_mask": np.int8([0, 1, 1, 1, 1, 1, 0])}

    def step(self, action):
        assert self.action_space.contains(action)
        assert (action["arm"][0], action["lamps"][1]) in [(2, 0), (3, 0)], "an illegal move"
        reward, over = float(action["speed"]), self.np_random.random() < 0.2
        return self.observation_space.sample(), reward, over, False, self.reset()[1]

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.mark.slow
def test_everything_at_once_with_every_command():
    run = policygrad.train(Everything, memory="gru", steps=256, workers=2, layer_norm=True, **SMALL)
    assert policygrad.resume(run, steps=384, workers=0).resumed_from == 256
    assert policygrad.evaluate(run)["episodes"] == 2
    assert policygrad.play(run)["file"].exists()
    assert policygrad.measure(run, 8)["episodes"] == 8
    assert policygrad.diagnose(run).troubles == []
    assert_onnx_agrees(run, Everything())


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        (shapes.Recall, {"algo": "dqn", "memory": "gru"}, "stack:4"),
        (shapes.Workshop, {"algo": "dqn"}, "discrete actions"),
        (shapes.Recall, {"network": "cnn"}, "network cnn needs"),
        (shapes.Recall, {"memory": "lstm"}, "none, gru, or stack:N"),
    ],
)
def test_what_cannot_be_combined_is_refused_at_the_start(env, settings, words):
    with pytest.raises(BadInput, match=words):
        policygrad.train(env, **settings)
    assert not Path("runs").exists()


def test_sizes_for_actor_and_critic():
    sizes = {"hidden": 8, "critic_hidden": "16,4", "layer_norm": True, "activation": "gelu"}
    parameters = Plan.new("CartPole-v1", sizes).algorithm.network.parameters
    weights = {
        name: parameter.shape for name, parameter in parameters.items() if name.endswith(("0.weight", "1.scale"))
    }
    assert weights == {"actor.0.weight": (4, 8), "critic.0.weight": (4, 16), "critic.1.scale": (4,)}


# The user's network


@pytest.mark.slow
@pytest.mark.parametrize("make", [pytest.param("with_equinox", marks=pytest.mark.scores), "with_flax"])
def test_a_users_network_loads_and_exports_without_its_code(make):
    shutil.copy(TESTS / "own_networks.py", "net.py")
    run = policygrad.train(Spot, network=f"net.py:{make}", steps=12_000, eval_episodes=100, out="run")
    assert run.evaluation["greedy"] > 0.75
    assert policygrad.resume(run, steps=13_000).resumed_from == run.steps
    Path("net.py").unlink()
    assert_onnx_agrees(run, Spot(), episodes=10)
    code = "import policygrad, sys; policy = policygrad.load('run'); policy.act(policy.observation_space.sample())"
    assert python(f"{code}; print('jax' in sys.modules)") == "False"
    with pytest.raises(BadInput, match="--network"):
        policygrad.resume(run, steps=15_000)


@pytest.mark.parametrize(
    ("make", "words"), [("sorting", "JAX's sort"), ("not_flat", "one vector"), ("not_a_pytree", "JAX cannot see")]
)
def test_a_network_that_cannot_serve_is_named_at_the_start(make, words):
    with pytest.raises(BadInput, match=words):
        policygrad.train("CartPole-v1", network=f"{TESTS}/own_networks.py:{make}")
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_received_run_cannot_choose_the_network_to_import():
    shutil.copy(TESTS / "own_networks.py", "net.py")
    policygrad.train("CartPole-v1", network="net.py:plain", steps=1, eval_episodes=1, out="run")
    Path("run/net.py").write_text("open('ran', 'w')\ndef plain(key, space): ...")
    for name in ("run.json", "settings.json"):
        Path("run", name).write_text(Path("run", name).read_text().replace("net.py", "run/net.py"))
    Path("net.py").unlink()
    for attempt in (
        lambda: policygrad.resume("run", steps=2000),
        lambda: policygrad.measure("run"),
        lambda: policygrad.try_change("run", {"lam": 0.5}),
        lambda: policygrad.train(config="run/settings.json"),
        lambda: policygrad.train("CartPole-v1", start_from="run"),
    ):
        with pytest.raises(BadInput, match="--network"):
            attempt()
    assert not Path("ran").exists()
