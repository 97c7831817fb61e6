import json
import math
import pickle
import time
from pathlib import Path

import numpy as np
import optuna
import psutil
import pytest
from helpers import TESTS, cli, gone, start, wait_for

import policygrad
from policygrad import BadInput, RunFailed
from policygrad.api.training import plan_run
from policygrad.experiments.executors import Executor
from policygrad.experiments.tuning.conclusion import judge
from policygrad.experiments.tuning.study import TuningStudy
from policygrad.experiments.tuning.trial import TuningResult, TuningTrial
from policygrad.runs import journal
from policygrad.settings import Settings
from policygrad.training.planning.plan import Plan

PLAIN = f"{TESTS}/own_envs.py:Plain"
SHOP = """
import gymnasium as gym

class Shop(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, price=1):
        self.price = price

    def reset(self, *, seed=None, options=None):
        self.time, self.day = 0, seed or 0
        return [0.0], {}

    def step(self, action):
        self.time += 1
        return [0.0], self.price * int(action), self.time == 10, False, {"rent": 3 * self.price, "day": self.day}
"""


class Simulation:
    """A pool whose runs take no real time, with a score and a cost that are known functions of the settings."""

    def __init__(self, monkeypatch, score, seconds=lambda settings: 10, slots=2, cures=()):
        self.score, self.seconds, self.slots, self.cures = score, seconds, slots, dict(cures)
        self.now, self.running, self.seen, self.stop_after = 0.0, [], [], math.inf
        for module in ("api.tuning", *(f"experiments.tuning.{name}" for name in ("search", "tune"))):
            monkeypatch.setattr(f"policygrad.{module}.time", self)
        monkeypatch.setattr(Executor, "pool", lambda *_: self)
        # The real fingerprint starts a process to trace the environment.
        monkeypatch.setattr("policygrad.experiments.tuning.tune.fingerprint", lambda plan: repr(plan.settings))
        monkeypatch.setattr("policygrad.report.tuning.render", lambda panels: b"")

    def monotonic(self):
        return self.now

    def submit(self, trial):
        settings = trial.run.settings
        seconds, score = self.seconds(settings), self.score(settings)
        if seconds > trial.most_seconds:
            outcome, seconds = TuningResult(status="too_slow", seconds=seconds), trial.most_seconds / 4
        else:
            outcome = TuningResult(status="finished", score=score, random=0, seconds=seconds, cures=self.cures)
        self.seen.append((settings, trial))
        self.running.append((self.now + seconds, trial, outcome))

    def wait(self, timeout):
        if self.now > self.stop_after:
            raise KeyboardInterrupt
        end, trial, outcome = first = min(self.running, key=lambda entry: entry[0])
        self.now = min(end, self.now + 4 * timeout)
        if self.now < end:
            return None
        self.running.remove(first)
        (trial.path / "result.json").write_text(outcome.model_dump_json())
        return trial

    def close(self, save):
        self.running = []


def trials_so_far():
    return json.loads(Path("search/search.json").read_text())["trials"]


def finished(scores):
    return [TuningResult(status="finished", score=score) for score in scores]


def noisy(score):
    return lambda settings: score(settings) + np.random.default_rng(settings.seed).normal(0, 0.03)


def test_a_search_combines_two_cures_and_proves_them_on_untouched_seeds(monkeypatch):
    world = Simulation(monkeypatch, noisy(lambda s: 0.2 + 0.4 * (s.memory == "gru") + 0.4 * (s.gamma > 0.995)))
    result = policygrad.tune(PLAIN, 5, steps=5000, lam=0.9, env_args={"length": 7})
    assert world.now <= 300
    assert result["verdict"] == "b" and result["interval"][0] < 0.8 < result["interval"][1]
    assert {(settings.lam, settings.steps) for settings, _ in world.seen} == {(0.9, 5000)}
    assert any(trial.pruning for _, trial in world.seen)

    searched, judged = (
        [(s, t) for s, t in world.seen if ("verdict" in t.path.parent.parent.name) == x] for x in (0, 1)
    )
    assert len({settings.seed for settings, _ in searched}) == len(searched)
    assert not {settings.seed for settings, _ in searched} & {settings.seed for settings, _ in judged}
    assert not {trial.first_episode for _, trial in searched} & {trial.first_episode for _, trial in judged}

    from_config = plan_run(None, result["config"], None, {}).settings
    proven = next(settings for settings, trial in judged if trial.path.parent.name == "tuned")
    assert from_config == proven.changed(seed=0, audit=True, eval_episodes=None)
    assert "memory none -> gru" in journal.read([Path("runs")])[0].change


def test_luck_in_the_search_is_no_win(monkeypatch):
    """Each run of the search flatters any rival, which no seed of the verdict does."""
    Simulation(monkeypatch, noisy(lambda s: 1 + (s.gamma != 0.99 and s.seed < 1000)))
    result = policygrad.tune(PLAIN, 1.5, steps=5000)
    assert result["challenger"]["mean"] > 1.5
    assert (result["verdict"], result["settings"]) == ("inconclusive", {})
    assert json.loads(Path(result["config"]).read_text()) == {"env": PLAIN, "steps": 5000}


@pytest.mark.parametrize("seeds", [3, 10])
def test_equal_settings_seldom_win(seeds):
    rng = np.random.default_rng(0)
    draws = rng.normal, rng.exponential, lambda size: (rng.random(size) < 0.5) + 0.01 * rng.random(size)
    pairs = [[finished(draw(size=seeds)) for _ in "ab"] for draw in draws * 100]
    assert np.mean([judge(*pair).verdict == "b" for pair in pairs]) < 0.05


def test_a_sure_but_trifling_gain_is_no_win():
    a, b, c = ([TuningResult(status="finished", score=score, random=0)] * 3 for score in (100, 100.5, 102))
    assert (judge(a, b).verdict, judge(a, c).verdict) == ("inconclusive", "b")


def test_the_doctors_cure_comes_first(monkeypatch):
    cures = {"x": {"value_coef": 0.3, "steps": 9999}}
    Simulation(monkeypatch, noisy(lambda s: s.value_coef == 0.3), slots=1, cures=cures)
    result = policygrad.tune(PLAIN, 1.75, steps=5000)
    assert (result["challenger"]["number"], result["settings"]) == (1, {"value_coef": 0.3})


def test_an_algorithm_that_is_too_slow_is_tried_with_fewer_gradient_steps(monkeypatch):
    def seconds(settings):
        return 10 * settings.gradient_steps if settings.algo == "sac" else 20

    world = Simulation(monkeypatch, noisy(lambda s: s.algo == "sac"), seconds)
    result = policygrad.tune("Pendulum-v1", 13, steps=5000, preset="default")
    assert result["settings"]["algo"] == "sac" and result["settings"]["gradient_steps"] < 16 and world.now < 13 * 60


def test_an_algorithms_own_settings_are_searched_unless_given(monkeypatch):
    world = Simulation(monkeypatch, noisy(lambda s: s.algo_args["clip"] + (s.algo_args["beta"] > 0.2)))
    others = Settings(steps=5000).model_dump(exclude={"algo", "algo_args"})
    result = policygrad.tune(PLAIN, 3, algo=f"{TESTS}/toy_algorithm.py:Knobs", algo_args={"given": 2.0}, **others)
    won = json.loads(Path(result["config"]).read_text())["algo_args"]
    assert won["clip"] and 0.2 < won["beta"] <= 1
    assert {(settings.algo_args["given"], settings.algo_args["count"]) for settings, _ in world.seen} == {(2, 3)}
    assert any("beta cannot be" in (row["error"] or "") for row in result["candidates"])


def test_runs_too_long_for_the_time(monkeypatch):
    world = Simulation(monkeypatch, noisy(lambda s: s.gamma < 0.95), lambda settings: settings.steps / 5000)
    refused = policygrad.tune(PLAIN, 1, steps=200_000)
    assert (refused["verdict"], refused["settings"]) == ("inconclusive", {}) and world.now < 10
    assert "200,000 steps takes about 40 s. Give --minutes" in refused["notes"][0]

    assert policygrad.tune(PLAIN, 5, steps=200_000)["settings"] == {"gamma": 0.9, "lam": 0.8}

    shortened = policygrad.tune(PLAIN, 1)
    assert (
        shortened["verdict"] == "b" and shortened["steps"] < 30_000 and "in place of 200,000" in shortened["notes"][0]
    )
    assert json.loads(Path(shortened["config"]).read_text())["steps"] == 200_000


def test_a_search_goes_on_after_a_stop_and_again_with_more_time(monkeypatch):
    world = Simulation(monkeypatch, noisy(lambda s: s.gamma < 0.95), lambda settings: 18)
    world.stop_after = 60
    with pytest.raises(KeyboardInterrupt):
        policygrad.tune(PLAIN, 2, steps=5000, out="search")
    done = {seed for seed, trial in enumerate(trials_so_far()) if "result" in trial}
    with Path("search/study.log").open("a") as log:
        log.write('{"op_code": 4, "cut off by a ki')
    world.stop_after, world.seen = math.inf, []
    first = policygrad.tune(PLAIN, 2, steps=5000, out="search")
    assert first["verdict"] == "b" and world.now < 140
    assert done and not done & {settings.seed for settings, _ in world.seen}

    judged, world.seen = {settings.seed for settings, _ in world.seen}, []
    assert policygrad.tune(PLAIN, 2, steps=5000, out="search")["interval"] == first["interval"] and not world.seen
    more = policygrad.tune(PLAIN, 2.5, steps=5000, out="search")
    assert len(more["candidates"]) > len(first["candidates"])
    assert not judged & {settings.seed for settings, _ in world.seen}
    assert len(journal.read([Path("search")])) == 2
    with pytest.raises(BadInput, match="other settings"):
        policygrad.tune(PLAIN, 2, steps=6000, out="search")


def test_a_task_that_always_fails_ends_the_search(monkeypatch):
    world = Simulation(monkeypatch, lambda settings: 0)
    world.wait = lambda timeout: (trial := world.running.pop(0)[1]).fail("valve 7") or trial
    with pytest.raises(RunFailed, match="valve 7"):
        policygrad.tune(PLAIN, 10)
    assert len(world.seen) < 6


def test_mistakes_cost_nothing():
    Path("mine").mkdir()
    Path("mine/config.json").write_text("{}")
    mistakes = [
        ({"minutes": 0}, "minutes cannot"),
        ({"minutes": math.nan}, "minutes cannot"),
        ({"seeds": 3}, "its own seeds"),
        ({"gama": 0.9}, "Did you mean gamma"),
        ({"out": "mine"}, "never overwritten"),
    ]
    for arguments, words in mistakes:
        with pytest.raises(BadInput, match=words):
            policygrad.tune(PLAIN, **arguments)
    assert [str(path) for path in Path().rglob("*")] == ["mine", "mine/config.json"]


def real_trial(name, settings, **options):
    Path("shop.py").write_text(SHOP)
    plan = Plan.new("shop.py:Shop", {"steps": 4000, "eval_episodes": 1, **settings})
    trial = TuningTrial(plan.create(Path(name)).path, plan.task.source, plot=False, **options)
    trial.execute()
    return trial


def test_a_trial_is_scored_by_the_held_out_figure_on_its_own_episodes():
    held_out = {"eval_env_args": {"price": 2}}
    assert real_trial("return", held_out).result.score == 20
    assert real_trial("rent", held_out | {"best_by": "-info/rent"}).result.score == -6
    assert real_trial("day", {"best_by": "info/day"}, first_episode=500, episodes=3).result.score == 501


def test_a_run_that_trails_the_better_candidates_is_pruned():
    study = TuningStudy(optuna.storages.InMemoryStorage(), "search", seed=0)
    for score in range(7, 15):  # the shop pays 10 at most, times its price
        study.optuna.enqueue_trial({}, {"changes": {"epochs": score}, "why": ""})
        study.tell(study.optuna.ask().number, TuningResult(status="finished", score=score, curve={40: score}))
    pruning = pickle.loads(pickle.dumps(study.pruning_study()))
    kept, pruned = (real_trial(f"at {x}", {"env_args": {"price": x}}, pruning=pruning) for x in (5, 1))
    assert (kept.result.status, pruned.result.status) == ("finished", "pruned")
    assert pruned.run.summary["steps"] == 2048


@pytest.mark.slow
def test_the_command_outlives_a_kill_and_ends_in_time():
    Path("shop.py").write_text(SHOP)
    command = "tune", "shop.py:Shop", "--steps", 2000, "--jobs", 1, "--no-audit", "--out", "search"
    process = start(*command, "--minutes", 10)
    wait_for(lambda: Path("search/trials/seed-1").exists())
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    first = trials_so_far()[0]

    started = time.monotonic()
    assert "the defaults stay" in cli(*command, "--minutes", 0.25).stdout
    assert time.monotonic() - started < 15
    assert all(map(gone, workers)) and trials_so_far()[0] == first
    assert Path("search/search.png").read_bytes().startswith(b"\x89PNG")
    assert policygrad.train(config="search/config.json").evaluation["greedy"] == 10
