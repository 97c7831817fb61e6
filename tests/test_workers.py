import os
import signal
from pathlib import Path

import psutil
import pytest
from cases.awkward_envs import MaskedActions
from helpers import CUE, TESTS, cli, gone, line_count, same_weights, start, wait_for
from own_envs import Plain, Troubled
from projects import TINY

import policygrad
from policygrad.envs.vectorize import open_vector_env
from policygrad.training.planning.plan import Plan

LICENSED = f"{TESTS}/own_envs.py:Licensed"


@pytest.mark.slow
def test_workers_change_nothing_but_the_speed():
    class OnlyDefinedHere(MaskedActions):
        pass

    alone, shared = (policygrad.train(OnlyDefinedHere, steps=3000, workers=workers) for workers in (0, 3))
    assert same_weights(alone.path, shared.path)
    assert alone.evaluation == shared.evaluation


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("die", r"worker 0 .* died \(exit status 3\)"),
        ("hang", r"hung.*own_envs.py, line \d+: time.sleep"),
        ("raise", "valve 7"),
    ],
)
def test_a_lost_worker_is_named_and_none_is_left(trouble, message):
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(policygrad.EnvironmentFault, match=f"Troubled failed at step 300.*{message}"):
        policygrad.train(Troubled, env_args={"trouble": trouble}, workers=2, worker_timeout=0.5)
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.slow
def test_workers_leave_when_the_trainer_is_killed():
    process = start("train", CUE, "--steps", "1e8", "--workers", 2, "--out", "run")
    wait_for(lambda: line_count("run"))
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    assert len(workers) == 2
    wait_for(lambda: all(map(gone, workers)), seconds=20)


@pytest.mark.parametrize(("fails_at", "workers"), [(1, 0), (2, 0), (1, 1)])
def test_a_fault_says_whether_any_step_was_completed(fails_at, workers):
    class Breaks(Plain):
        def pay(self, action):
            return 1 / (self.steps - fails_at)

    plan = Plan.new(Breaks, {"workers": workers})
    with open_vector_env(plan.task, 1, plan.settings) as envs, pytest.raises(policygrad.EnvironmentFault) as fault:
        envs.reset([0])
        for _ in range(2):
            envs.step([0], [0])
    assert fault.value.at_first_step == (fails_at == 1)


def seats():
    """The processes that made a copy of `Licensed`, and how many seats are still taken."""
    lines = [line.split() for line in Path("seats.log").read_text().splitlines()]
    return {int(process) for _, process in lines}, sum({"take": 1, "give": -1}[word] for word, _ in lines)


def test_no_worker_starts_unasked_and_the_summary_suggests_them(monkeypatch):
    monkeypatch.setattr("policygrad.runtime.cores", lambda: 2)
    run = policygrad.train(LICENSED, steps=1024, num_envs=2, rollout_steps=512, epochs=1, eval_episodes=1)
    assert seats() == ({os.getpid()}, 0)
    assert run.suggested == {"workers": 2}
    assert policygrad.train(CUE, **TINY).suggested is None


def test_auto_is_one_worker_for_each_core(monkeypatch):
    monkeypatch.setattr("policygrad.runtime.cores", lambda: 3)
    asked = [
        (CUE, {}),
        (CUE, {"num_envs": 2}),
        ("Pendulum-v1", {"algo": "sac", "backend": "gymnasium"}),
        ("CartPole-v1", {}),
    ]
    plans = [Plan.new(env, settings | {"workers": "auto"}) for env, settings in asked]
    assert [(plan.settings.workers, plan.settings.num_envs) for plan in plans] == [(3, 8), (2, 2), (3, 3), (0, 8)]
    assert ("workers", 3) in [each[:2] for each in plans[0].decided]


@pytest.mark.slow
def test_workers_close_every_copy_however_long_that_takes():
    policygrad.train(LICENSED, env_args={"closing_seconds": 4, "trainer": os.getpid()}, workers=2, **TINY)
    processes, taken = seats()
    assert (len(processes), taken) == (3, 0)


@pytest.mark.slow
def test_ctrl_c_closes_the_copies_of_busy_workers():
    process = start("train", LICENSED, "--workers", 2, "--no-audit", "--out", "run")
    wait_for(lambda: line_count("run"))
    Path("block").touch()
    wait_for(Path("blocked").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=30)
    assert (process.returncode, seats()[1]) == (143, 0)


@pytest.mark.slow
def test_threads_change_nothing_but_the_speed():
    wide = "--hidden", "256,256", "--minibatch-size", 256, "--epochs", 1, "--layer-norm", "--eval-episodes", 1
    for threads in "13":
        cli("train", CUE, *wide, "--steps", 1, "--no-audit", "--out", threads, env=os.environ | {"PJRT_NPROC": threads})
    assert same_weights("1", "3")
