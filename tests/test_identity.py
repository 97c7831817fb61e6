"""The environment that was asked for runs, and a result comes back only for the very same one."""

import functools
import importlib
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import MountainCarEnv
from own_envs import Plain
from projects import TINY, project, task, write

import policygrad
from policygrad import BadInput
from policygrad.provenance.source import Source


def score(env, **settings):
    return policygrad.train(env, **TINY | settings).evaluation["greedy"]


def identity(env):
    return Source.of(env).identity().sha256


def notebook(cell):
    names = {"__name__": "__main__", "Plain": Plain, "gym": gym}
    exec(cell, names)
    return names["env"]


@pytest.mark.parametrize(
    "cell",
    [
        "class env(Plain):\n def pay(self, action): return {}",
        "class env(Plain):\n RATE = {}",
        "RATE = {}\ndef helper(): return RATE\nclass env(Plain):\n def pay(self, action): return helper()",
        "env = (lambda rate: lambda: gym.wrappers.TransformReward(Plain(), lambda r: rate))({})",
        "class env(Plain):\n @property\n def rate(self): return {}",
        "import functools\n@functools.cache\ndef rate(): return {}\nenv = lambda: Plain(rate())",
        "import dataclasses\n@dataclasses.dataclass\nclass Rates:\n pay: int = {}\nenv = lambda: Plain(Rates().pay)",
        "env = gym.make('CartPole-v1'); env.unwrapped.gravity = {}",
        "env = Plain(); env.table = dict(rates=[{}])",
        "name = ['Acrobot-v1', 'MountainCar-v0'][{} - 1]\nenv = lambda: gym.make(name, max_episode_steps=5)",
    ],
)
def test_what_no_file_holds_counts_by_its_value(cell):
    first, again, edited = (identity(notebook(cell.format(number))) for number in (1, 1, 2))
    assert first == again != edited


def test_a_table_counts_by_its_content_and_a_lock_is_never_the_same():
    def make(held):
        return Plain()

    first, again, edited = (identity(functools.partial(make, np.array([x]))) for x in (1, 1, 2))
    assert first == again != edited
    locked = functools.partial(make, threading.Lock())
    assert identity(locked) != identity(locked)


@pytest.mark.parametrize(
    ("code", "edited", "text"),
    [
        (task(), "params.py", "PAY = {}"),
        (task("from middle import PAY", "PAY"), "params.py", "PAY = {}"),
        (task("", "params.PAY", step="import params"), "params.py", "PAY = {}"),
        (task("import importlib", "importlib.import_module('par' + 'ams').PAY"), "params.py", "PAY = {}"),
        (task("from parts.deep import PAY", "PAY"), "parts/deep.py", "PAY = {}"),
        (task("", "open('pay.txt').read()"), "pay.txt", "{}"),
    ],
)
def test_an_edit_runs_and_shows_in_compare(code, edited, text):
    write("task.py", code)
    write("middle.py", "from params import PAY")
    runs = []
    for pay in (1, 2):
        write(edited, text.format(pay))
        runs.append(policygrad.train("task.py:Task", **TINY))
    assert [run.evaluation["greedy"] for run in runs] == [1, 2]
    assert policygrad.compare(*runs)["settings"].keys() == {"env source"}


def test_a_file_that_is_written_again_unchanged_is_no_edit():
    runs = [policygrad.train(project(), **TINY) for _ in range(2)]
    assert not policygrad.compare(*runs)["settings"]


def test_a_class_that_the_user_imported_follows_its_files(monkeypatch):
    project()
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("task", "params"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    held = importlib.import_module("task").Task
    assert score(held) == 1
    write("params.py", "PAY = 2\n")
    assert score(held) == score(held) == 2


def test_two_projects_in_one_process():
    first, second = project("a", pay=1), project("b", pay=2)
    assert [score(first), score(second), score(first)] == [1, 2, 1]


@pytest.mark.slow
def test_seeds_are_reused_only_while_code_and_data_stand():
    env, settings = project(), TINY | {"env_args": {"data": "extra.csv"}, "out": "group", "jobs": 1}
    write("extra.csv", "10")
    runs = policygrad.train_seeds(env, 3, **settings)
    written = (runs[0].path / "summary.json").stat().st_mtime_ns
    policygrad.train_seeds(env, 3, **settings)
    assert (runs[0].path / "summary.json").stat().st_mtime_ns == written
    write("extra.csv", "20")
    with pytest.raises(BadInput, match="another environment"):
        policygrad.train_seeds(env, 3, **settings)
    write("extra.csv", "10")
    write("params.py", "PAY = 5\n")
    assert policygrad.try_change(runs, {"gamma": 0.98}, jobs=1)["scores"] == [[15] * 3] * 2
    assert policygrad.compare(runs, runs)["scores"] == [[11] * 3] * 2


@pytest.mark.slow
def test_a_patch_reaches_the_processes_that_train_seeds():
    env = project()
    score(env)
    sys.modules["params"].PAY, sys.modules["task"].Task.BONUS = 2, 10
    assert policygrad.train_seeds(env, 1, **TINY)[0].evaluation["greedy"] == 12


@pytest.mark.parametrize("inside", [True, False])
def test_a_copy_of_a_project_steps_its_own_file(inside, monkeypatch, tmp_path):
    project("original")
    monkeypatch.chdir("original")
    policygrad.train("task.py:Task", out="runs/one", **TINY)
    assert str(tmp_path) not in Path("runs/one/run.json").read_text()
    shutil.copytree(".", tmp_path / "copy")
    write(tmp_path / "copy/params.py", "PAY = 2\n")
    monkeypatch.chdir(tmp_path / "copy" if inside else tmp_path)
    assert policygrad.evaluate(tmp_path / "copy/runs/one")["greedy"] == 2
    assert policygrad.evaluate(tmp_path / "original/runs/one")["greedy"] == 1


@pytest.mark.parametrize("function", ["lambda r: base.t", "(lambda held: lambda r: held['env'].t)(dict(env=base))"])
def test_a_copys_lambda_reads_the_copy(function):
    cell = f"""
class Clock(Plain):
    t = 0
    def reset(self, **named): self.t = 0; return super().reset(**named)
    def step(self, action): self.t += 1; return super().step(action)
base = Clock()
env = gym.wrappers.TransformReward(base, {function})"""
    assert score(notebook(cell)) == 1 + 2 + 3 + 4 + 5


def test_time_limits():
    def counting():
        return gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: 1.0)

    assert score(counting, max_episode_steps=600) == 600
    bare = gym.wrappers.TimeLimit(MountainCarEnv(), 30)
    assert score(bare, max_episode_steps=40) == -40
    assert score(bare, max_episode_steps=20) == -20
    settings = {name: value for name, value in TINY.items() if name not in ("rollout_steps", "epochs")}
    assert policygrad.train(bare, algo="reinforce", **settings).settings.rollout_steps == 30


@pytest.mark.parametrize("line", ["from envs import params", "from . import params", "import envs.params as params"])
@pytest.mark.parametrize("marked", [True, False])
def test_a_file_imports_from_its_own_package(line, marked):
    write("envs/room.py", task(line))
    write("envs/params.py", "PAY = 3")
    if marked:
        write("envs/__init__.py", "")
    assert [Source.of(address).target().step(0)[1] for address in ("envs/room.py:Task", "envs.room:Task")] == [3, 3]


@pytest.mark.slow
def test_an_environment_that_spawns_a_child():
    code = """
import multiprocessing
def simulate():
    return 4
def ask():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(simulate).get(30)
import functools
ask = functools.cache(ask)
"""
    write("envs/room.py", task(code, "ask()"))
    assert score("envs/room.py:Task") == 4


@pytest.mark.slow
def test_a_script_that_runs_as_a_module():
    write("pkg/params.py", "PAY = 3")
    main = f"if __name__ == '__main__':\n    import policygrad\n    policygrad.train(Task, out='run', **{TINY})"
    write("pkg/script.py", task("from . import params") + main)
    subprocess.run([sys.executable, "-m", "pkg.script"], check=True)
    assert policygrad.evaluate("run")["greedy"] == 3


PLANT = """
import gymnasium as gym
class Simulator(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def __init__(self, gain=0.5): self.gain = gain
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, self.gain, False, False, {}
def plant(gain=0.25): return Simulator(gain)
"""


@pytest.fixture
def simulated():
    write("sim.py", PLANT)
    return policygrad.train("sim.py:Simulator", env_args={"gain": 2}, max_episode_steps=4, out="run", **TINY)


def test_another_environment_gets_only_the_arguments_of_the_command(simulated):
    def scored(env, **given):
        return policygrad.evaluate(simulated, env=env, env_args=given)["greedy"] / 4

    write("site/real.py", PLANT)
    simulator = sys.modules["sim"].Simulator
    assert scored(None) == scored("sim.py:Simulator") == scored(simulator) == scored("sim.py:plant", gain=2) == 2
    assert scored("sim.py:plant") == 0.25
    assert scored("site/real.py:Simulator") == scored(simulator()) == scored(lambda **named: simulator(**named)) == 0.5
    assert scored(functools.partial(simulator, gain=3)) == 3
    Path("sim.py").unlink()
    assert scored("site/real.py:Simulator") == 2


def test_training_in_another_environment_leaves_the_runs_arguments_behind(simulated):
    assert policygrad.train("sim.py:plant", config="run/settings.json").evaluation["greedy"] == 1
    assert policygrad.train("sim.py:Simulator", config="run/settings.json").evaluation["greedy"] == 8
    with pytest.raises(BadInput, match="env_args cannot change"):
        policygrad.resume(simulated, steps=128, env_args={"gain": 3})
    assert policygrad.resume(simulated, env="sim.py:plant", steps=128).evaluation["greedy"] == 1
    assert policygrad.evaluate(simulated)["greedy"] == 1


@pytest.mark.parametrize("line", ["env = Simulator", "env = lambda gain=1: Simulator(gain)"])
def test_a_notebooks_environment_is_given_again_with_its_arguments(line):
    run = policygrad.train(notebook(PLANT + line), env_args={"gain": 2}, max_episode_steps=4, **TINY)
    assert policygrad.resume(run, env=notebook(PLANT + line), steps=128).evaluation["greedy"] == 8


def test_messages_that_say_what_to_do():
    class Zoo(Plain):
        possible_agents = ["a", "b"]

    class Table(Plain):
        def __init__(self, frame):
            self.prices = frame.iloc[0]

    for env, arguments, words in [
        ("highway-fast-v0", {}, "MODULE:highway-fast-v0"),
        (Zoo, {}, "PettingZoo.*Wrap it"),
        (Table, {}, "DataFrame.*FILE.py:make_env"),
        (Table, {"frame": "prices.csv"}, "DataFrame.*FILE.py:make_env"),
    ]:
        with pytest.raises(BadInput, match=words):
            policygrad.train(env, env_args=arguments)
