"""Old results come back, and a resumed run keeps its replay, only while the environment's code and data stand."""

import concurrent.futures
import importlib
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest
from own_envs import Plain
from projects import TINY, task, write
from test_identity import notebook

import policygrad
from policygrad import BadInput
from policygrad.experiments.executors import Executor
from policygrad.runs.folder import RunFolder

TASK = """
import concurrent.futures, functools, glob, json, os, pathlib, sqlite3, threading, uuid
import gymnasium as gym
HERE = pathlib.Path(__file__).parent
def load(name): return float(open(name).read())
{module}

class Task(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, name="pay", log=None):
        self.name, self.log, self.pay, self.episodes = name, log, 0.0, 0
        {made}

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        {reset}
        return 0, {{}}

    def step(self, action):
        return 0, float(self.pay), True, False, {{}}
"""
NAME = "f'data/{self.name}.csv'"
READERS = {
    "import": {"module": "PAY = load(HERE / 'data' / ('pay' + '.csv'))", "made": "self.pay = PAY"},
    "constructor": {"made": f"self.pay = load({NAME})"},
    "late episode": {"reset": f"self.pay = load({NAME}) if self.episodes > 20 else 0"},
    "own thread": {"made": f"self.pay = concurrent.futures.ThreadPoolExecutor().submit(load, {NAME}).result()"},
    "written if missing": {"made": f"os.path.exists({NAME}) or open({NAME}, 'w').write('1'); load({NAME})"},
}


def environment(module="", made="pass", reset="pass"):
    write("task.py", TASK.format(module=module, made=made, reset=reset))
    write("data/pay.csv", "1")
    return "task.py:Task"


@pytest.fixture
def seen_changed(caplog):
    def check(run, env=None):
        caplog.clear()
        policygrad.evaluate(run, env=env)
        return "has changed" in caplog.text

    return check


@pytest.mark.parametrize("reader", READERS)
def test_changed_data_is_seen_wherever_it_is_read(reader, seen_changed, monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    env = environment(**READERS[reader])
    if reader == "written if missing":
        Path("data/pay.csv").unlink()
    policygrad.train(env, out="run", **TINY)
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    assert not seen_changed("run")
    write("data/pay.csv", "2")
    assert seen_changed("run")
    policygrad.resume("run", steps=128)
    assert not seen_changed("run")
    assert "env" in RunFolder("run").info["changes"][0]["settings"]


def test_a_module_is_imported_again_when_its_data_changes():
    env = environment(**READERS["import"])
    policygrad.train(env, **TINY)
    write("data/pay.csv", "2")
    assert policygrad.train(env, **TINY).evaluation["greedy"] == 2


def test_data_of_a_module_that_the_user_imported(seen_changed, monkeypatch):
    environment("PAY = load('data/pay.csv'); LOG = open('log', 'a')", reset="print(1, file=LOG, flush=True)")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "task", raising=False)
    run = policygrad.train(importlib.import_module("task").Task, **TINY)
    assert not any(seen_changed(run) for _ in range(2))
    write("data/pay.csv", "2")
    assert seen_changed(run)


@pytest.mark.parametrize("listing", ["os.listdir('data')", "glob.glob('data/*.csv')", "list(HERE.glob('data/*.csv'))"])
def test_a_file_added_to_a_listed_folder(listing, seen_changed):
    run = policygrad.train(environment(made=f"self.pay = len({listing})"), **TINY)
    assert not seen_changed(run)
    write("data/more.csv", "2")
    assert seen_changed(run)


def test_a_database_and_a_file_that_an_argument_names(seen_changed):
    with sqlite3.connect("data.db") as database:
        database.execute("create table pay as select 1")
    env = environment(made="self.db = sqlite3.connect('data' + '.db')")
    run = policygrad.train(env, env_args={"name": "data/pay.csv"}, **TINY)
    assert not seen_changed(run)
    write("data/pay.csv", "2")
    assert seen_changed(run)
    write("data/pay.csv", "1")
    with database:
        database.execute("insert into pay values (2)")
    database.close()
    assert seen_changed(run)


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("logs", "open(f'{self.log}/{len(os.listdir(self.log))}.txt', 'w').write('x')"),
        ("logs/old.txt", "print(len(open(self.log).read()), file=open(self.log, 'a'))"),
        ("logs/old.txt", "count = load(self.log); pathlib.Path(self.log).write_text(str(count + 1))"),
        ("logs/all.db", "sqlite3.connect(self.log).execute(f'create table t{uuid.uuid4().hex} (x)')"),
        ("logs/scratch", "pathlib.Path(self.log).write_text(str(id(self))); load(self.log)"),
    ],
)
def test_what_the_environment_writes_is_no_change(log, line, seen_changed):
    write("logs/old.txt", "0")
    env = environment(reset=line)
    runs = [policygrad.train(env, env_args={"log": log}, **TINY) for _ in range(2)]
    assert not any(map(seen_changed, runs))
    assert not policygrad.compare(*runs)["settings"]


def test_what_callbacks_and_other_threads_read_is_no_part_of_it(seen_changed):
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        read = other.submit(lambda: lambda: next(Path().glob("notes.*")).read_text()).result()  # the thread starts here

        class Waits(Plain):
            def pay(self, action):
                return len(other.submit(read).result())

        write("notes.txt", "1")
        run = policygrad.train(Waits, callback=lambda _: bool(read()), **TINY)
        write("notes.txt", "2")
        assert not seen_changed(run, Waits)


def test_an_edited_helper(seen_changed):
    write("task.py", task())
    write("params.py", "PAY = 1")
    run = policygrad.train("task.py:Task", **TINY)
    write("params.py", "# A remark\n\nPAY = 1")
    assert not seen_changed(run)
    write("params.py", "PAY = 2")
    assert seen_changed(run)


@pytest.mark.parametrize("last_line", ["env = Mine", "env = Mine()", "env = lambda: Mine()"])
def test_a_notebooks_code_counts_and_its_state_does_not(last_line, seen_changed):
    cell = """
import threading, numpy as np
LOCK, LOG, COUNT, RATE = threading.Lock(), [], dict(steps=0), {rate}
class Mine(Plain):
    calls = 0
    def __init__(self): super().__init__(); self.rng = np.random.default_rng()
    def pay(self, action):
        with LOCK: Mine.calls += 1; COUNT["steps"] += 1; LOG.append(action)
        return RATE * {factor}
"""
    env = notebook(cell.format(rate=1, factor=1) + last_line)
    run = policygrad.train(env, **TINY)
    if last_line == "env = Mine()":
        env.reset(seed=1)
        env.step(0)
    assert not seen_changed(run, env)
    for rate, factor in ((1, 1), (2, 1), (1, 2)):
        assert seen_changed(run, notebook(cell.format(rate=rate, factor=factor) + last_line)) == (rate * factor == 2)


def test_data_of_the_evaluation_environment_is_kept_apart():
    from policygrad.envs.records import environment_changed, held_out_changed
    from policygrad.training.planning.plan import Plan

    env = environment(**READERS["constructor"])
    write("data/test.csv", "1")
    run = RunFolder(policygrad.train(env, eval_env_args={"name": "test"}, **TINY))
    for text, changed in (("1", False), ("2", True)):
        write("data/test.csv", text)
        plan = Plan.stored(run)
        assert (environment_changed(run, plan.task), held_out_changed(run, plan.held_out)) == (False, changed)


@pytest.mark.slow
def test_seeds_are_reused_past_logs_and_caches_but_not_past_a_late_file(monkeypatch):
    made = "os.path.exists('cache') or pathlib.Path('cache').write_text('3'); load('cache')"
    reset = f"open(f'{{self.log}}/all.txt', 'a').write('x'); self.pay = late({NAME}) if self.episodes > 20 else 0"
    env = environment("late = functools.cache(load)", made, reset)
    Path("logs").mkdir()
    settings = TINY | {"env_args": {"log": "logs"}, "out": "group", "jobs": 1}
    runs = policygrad.train_seeds(env, 2, **settings)
    monkeypatch.setattr(Executor, "pool", None)
    assert policygrad.train_seeds(env, 2, **settings)[1].evaluation == runs[1].evaluation
    write("data/pay.csv", "2")
    with pytest.raises(BadInput, match="another environment"):
        policygrad.train_seeds(env, 1, seed=1, **settings)  # whose process had the file from the seed before


@pytest.mark.slow
def test_a_sweep_trains_anew_after_a_late_file_changed():
    env, results = environment(**READERS["late episode"]), []
    for pay in "112":
        write("data/pay.csv", pay)
        results.append(policygrad.sweep(env, {"lam": [0.5]}, 1, jobs=1, **TINY)["folder"])
    assert results[0] == results[1] != results[2]


@pytest.mark.slow
def test_seeded_steps_show_what_opens_no_file_in_python():
    env = environment(made=f"self.pay = os.stat({NAME}).st_size")
    policygrad.train_seeds(env, 1, out="group", **TINY)
    write("data/pay.csv", "100")
    with pytest.raises(BadInput, match="another environment"):
        policygrad.train_seeds(env, 1, out="group", **TINY)
