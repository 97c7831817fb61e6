"""A user's own rule: as the yardstick, and as the teacher."""

import functools
import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cases import reported
from gymnasium import spaces
from helpers import metrics
from projects import TINY, project, write
from test_carrying_on import untrained
from vector_envs import Counters, Relay

import policygrad
from policygrad import BadInput
from policygrad.report.page import render_page
from policygrad.runs.files import read_tensors

SHORT = TINY | {"steps": 1024, "eval_episodes": 4}


def read_the_lamp(observation):
    return int(observation[0])


class Windfall(reported.Lamp):
    """Each episode pays a large sum that no action changes."""

    def pay(self, action):
        return super().pay(action) + (self.t == 0) * self.np_random.normal(0, 100)


@pytest.fixture(scope="module")
def lamp(tmp_path_factory):
    out = tmp_path_factory.mktemp("lamp") / "run"
    return policygrad.train(Windfall, out=out, imitate=read_the_lamp, controller=read_the_lamp, audit=False, **SHORT)


def test_luck_that_both_share_drops_out_of_the_interval(lamp):
    assert lamp.controller == lamp.evaluation["controller"] == lamp.evaluation["greedy"]
    scores = policygrad.evaluate(lamp, 20, controller=lambda observation: 1 - read_the_lamp(observation))
    assert scores["greedy_std"] > 50
    assert [scores["difference"], *scores["interval"]] == pytest.approx([10, 10, 10])
    assert "Against the controller" in render_page([lamp.path])


def test_the_doctor_sees_a_controller_that_earns_less_and_succeeds():
    class Perverse(reported.Lamp):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"is_success": result[1] == 0}

    settings = SHORT | {"imitate": read_the_lamp, "eval_episodes": 8}
    run = policygrad.train(Perverse, controller=lambda observation: 1 - read_the_lamp(observation), **settings)
    first = policygrad.diagnose(run).problems[0]
    assert first.id == "reward_misleads" and "0 of the controller" in first.evidence


def test_a_rule_with_state_meets_whole_episodes(lamp):
    class Counts:
        calls = 0

        def __call__(self, observation):
            self.calls += 1
            return read_the_lamp(observation) ^ (self.calls <= 3)

    assert policygrad.evaluate(lamp, controller=Counts)["interval"] == pytest.approx([3, 3])


class Timer:
    """It answers wrongly for its first three steps."""

    def __init__(self, left=3):
        self.left = left

    def __call__(self, observation):
        self.left -= 1
        return read_the_lamp(observation) ^ (self.left >= 0)


@pytest.mark.parametrize(
    "rule", [Timer(), Timer().__call__, functools.partial(Timer())], ids=["object", "method", "partial"]
)
def test_each_episode_gets_its_own_copy_of_an_object(lamp, rule):
    assert policygrad.evaluate(lamp, controller=rule)["interval"] == pytest.approx([3, 3])


def test_a_function_that_carries_state_into_the_next_episode_is_refused(lamp):
    timer = Timer()
    with pytest.raises(BadInput, match=r"carries state.*Make it a class"):
        policygrad.evaluate(lamp, controller=lambda observation: timer(observation))


def test_a_rule_that_acts_by_chance_meets_new_chances_in_each_episode(lamp):
    class Coin:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __call__(self, observation):
            return read_the_lamp(observation) ^ self.rng.integers(2)

    coin = Coin()
    for rule in (coin, lambda observation: coin(observation)):
        low, high = policygrad.evaluate(lamp, 40, controller=rule)["interval"]
        assert 3.5 < low < high - 0.3 < 6.5


def test_the_controller_gets_what_the_environment_gave():
    given, got = [], []

    class Mixed(gym.Env):
        action_space = spaces.Tuple([spaces.Discrete(2, start=4), spaces.Box(0, 1, (2,))])
        observation_space = spaces.Dict(
            floor=spaces.Discrete(3, start=-1), meter=spaces.Box(0, 2e9, (1,)), flags=spaces.MultiBinary((1, 2))
        )

        def reset(self, *, seed=None, options=None):
            given.append({"floor": -1, "meter": np.array([1e9 + 0.25]), "flags": np.int8([[1, 0]])})
            return given[-1], {}

        def step(self, action):
            assert self.action_space.contains(action)
            return given[-1], float(action[0] + action[1].sum()), True, False, {}

    untrained(Mixed, "run")
    assert (
        policygrad.evaluate("run", env=Mixed, controller=lambda seen: got.append(seen) or (5, [0.5, 7]))["controller"]
        == 6.5
    )
    for name, value in given[0].items():
        assert (repr(got[0][name]), np.ravel(got[0][name])[0]) == (repr(value), np.ravel(value)[0])


@pytest.mark.parametrize("setting", ["controller", "imitate"])
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda observation: 2, r"returned 2, which is no action. Return a member of Discrete\(2\)"),
        (lambda observation: 0.5, "returned 0.5"),
        (lambda observation: None, "returned None"),
        (lambda observation: (1, None), "no action"),
        (lambda observation: observation["hour"], r"raised IndexError.*test_controllers.py, line"),
        ("rules.py", "as in rules.py:function"),
        (3, "Give a function"),
    ],
)
def test_a_faulty_rule_is_named_before_training(setting, rule, words):
    rows = []
    with pytest.raises(BadInput, match=words):
        policygrad.train(reported.Lamp, out="run", callback=rows.append, **{setting: rule})
    assert not rows and not Path("run").exists()


def test_a_late_fault_in_the_controller_costs_the_run_nothing(caplog):
    rows = []
    run = policygrad.train(reported.Lamp, controller=lambda observation: 7 * len(rows), callback=rows.append, **TINY)
    assert "greedy" in run.evaluation and run.controller is None
    assert "returned 7" in caplog.text


@pytest.mark.parametrize("setting", ["controller", "imitate"])
def test_a_received_run_cannot_choose_the_rule_to_import(setting):
    write("rules.py", "def rule(observation): return 0")
    policygrad.train(project(), controller="rules.py:rule", out="run", **TINY)
    assert policygrad.resume("run", steps=128).controller == 1
    write("run/rules.py", "open('ran', 'w').close()\ndef rule(observation): return 0")
    for file in map(Path, ("run/run.json", "run/settings.json")):
        record = file.read_text().replace("rules.py", "run/rules.py").replace('"imitate": null,', "")
        file.write_text(record.replace('"controller"', f'"{setting}"'))
    Path("rules.py").unlink()
    Path("run/other.json").write_text(json.dumps({setting: "run/rules.py:rule"}))
    Path("run/more").mkdir()
    Path("run/more/other.json").write_text(Path("run/other.json").read_text())
    for attempt in (
        lambda: policygrad.resume("run", steps=256),
        lambda: policygrad.try_change("run", {"lam": 0.5}),
        lambda: policygrad.train(config="run/settings.json"),
        lambda: policygrad.train(project(), config="run/other.json"),
        lambda: policygrad.train(project(), config="run/more/other.json"),
    ):
        with pytest.raises(BadInput, match=setting):
            attempt()
    assert policygrad.evaluate("run")["greedy"] == 1
    assert not Path("ran").exists()


def test_the_teachers_steps_count_and_the_critic_is_fitted():
    class Counted(reported.Lamp):
        steps = 0

        def step(self, action):
            Counted.steps += 1
            return super().step(action)

    seen = []

    def look(row, training):
        seen.append((row["steps"], Counted.steps, training.policy.value([1.0])))

    policygrad.train(Counted, imitate=read_the_lamp, gamma=0.5, callback=look, **SHORT)
    logged, stepped, value = seen[0]
    assert logged == stepped == 512 + 64
    assert value == pytest.approx(0.925 * 1.8, abs=0.2)  # a slip is wrong half the time, and episodes end


def pick_a_lane(observation, action_mask):
    return {"lane": np.flatnonzero(action_mask)[0], "push": -0.2 * observation["place"][:1].clip(-4, 4)}


@pytest.mark.slow
def test_a_clone_of_masked_choices_and_ranges():
    run = policygrad.train(Relay, imitate=pick_a_lane, algo="a2c", **SHORT)
    for phase, place in [(0, 1.0), (1, -1.0), (2, 0.0)]:
        observation, mask = {"place": np.float32([place, 0]), "phase": phase}, np.arange(3) != phase
        action = run.policy.start().act(observation, action_mask=mask)
        assert (action["lane"], action["push"][0]) == (phase == 0, pytest.approx(-0.2 * place, abs=0.12))


@pytest.mark.slow
def test_a_gru_clones_a_rule_that_remembers():
    class Echo(reported.Lamp):
        def look(self):
            observation = super().look()
            self.first = self.first if self.t else self.lit
            return observation

        def pay(self, action):
            return float(action == self.first)

    class Remembers:
        first = None

        def __call__(self, observation):
            self.first = read_the_lamp(observation) if self.first is None else self.first
            return self.first

    run = policygrad.train(
        Echo, imitate=Remembers, memory="gru", memory_size=16, algo="a2c", **SHORT | {"eval_episodes": 20}
    )
    assert run.evaluation["greedy"] == 10


@pytest.mark.slow
def test_dqn_replays_the_demonstrations_and_no_reset_among_them():
    settings = {"algo": "dqn", "steps": 240, "rollout_steps": 8, "gradient_steps": 2, "hidden": 16, "eval_episodes": 3}
    run = policygrad.train(Counters(), imitate=lambda seen: int(seen[0] == 1), **settings)
    assert [run.policy.act(np.float32([copy, 1, 1])) for copy in range(3)] == [0, 1, 0]
    replay = read_tensors(max((run.path / "checkpoints").iterdir()))[0]
    assert not replay["buffer/skipped"][:120].any() and (replay["buffer/rewards"] == ~replay["buffer/skipped"]).all()
    assert policygrad.resume(run, env=Counters(), imitate=lambda seen: 0, steps=264).steps == 264


def test_a_run_that_stops_after_cloning_goes_on_from_the_clone():
    class Once:
        may_play = True

        def __call__(self, observation):
            assert Once.may_play
            return read_the_lamp(observation)

    run = policygrad.train(reported.Lamp, imitate=Once, callback=lambda row: False, **SHORT)
    Once.may_play = False
    assert policygrad.resume(run, imitate=Once).evaluation["greedy"] == 10
    assert [row["actor_lr"] > 0 for row in metrics(run.path)] == [False] + [True] * 7


@pytest.mark.slow
def test_a_slow_simulator_is_told_of_an_algorithm_that_replays():
    class Slow(reported.Lamp):
        action_space = spaces.Box(0, 1, (1,))

        def __init__(self, seconds):
            self.seconds = seconds

        def pay(self, action):
            time.sleep(self.seconds)
            return 0.0

    quick, slow = (policygrad.train(Slow, env_args={"seconds": x}, algo="a2c", **TINY) for x in (0, 0.02))
    assert quick.env_time_share < 0.9 < slow.env_time_share
    assert (quick.suggested, slow.suggested["algo"]) == (None, "sac")
