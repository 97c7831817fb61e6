import contextlib
import os
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from cases.awkward_envs import MaskedActions
from helpers import CUE, TESTS, cli, gone, line_count, same_weights, start, wait_for
from own_envs import Troubled

import policygrad
from policygrad.envs import helpers
from policygrad.envs.opening import open_vector_env
from policygrad.settings import Settings
from policygrad.training.plan import Plan

SLUGGISH, EVERYONE = f"{TESTS}/own_envs.py:Sluggish", [0, 1, 2]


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


@contextlib.contextmanager
def helped(monkeypatch, **env_args):
    """Three copies once it is settled whether a helper takes over, and the steps that took."""
    monkeypatch.setattr(helpers, "CROWDED", np.inf)  # other tests run meanwhile
    plan, before = Plan.new(SLUGGISH, {"env_args": env_args}), set(psutil.Process().children())
    with open_vector_env(plan.task, 3, plan.settings, cores=2) as envs:
        envs.reset(EVERYONE)
        steps, deadline = 0, time.monotonic() + 60
        while not envs.is_settled:
            assert time.monotonic() < deadline
            envs.step([1, 0, 1], EVERYONE)
            steps += 1
        yield envs, steps
    assert set(psutil.Process().children()) <= before


def test_a_helper_takes_over_unnoticed_and_its_faults_are_named(monkeypatch):
    with helped(monkeypatch) as (envs, steps), open_vector_env(envs.task, 3, Settings()) as alone:
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        alone.reset(EVERYONE)
        for _ in range(steps):
            alone.step([1, 0, 1], EVERYONE)
        calls = (
            [("step", np.array([0, 0, 1]), EVERYONE)] * 7 + [("reset", [7, 8, 9])] + [("step", [1, 1, 1], [0, 2])] * 5
        )
        for method, *arguments in calls:
            ours, theirs = (getattr(each, method)(*arguments) for each in (envs, alone))
            np.testing.assert_equal(ours[:2], theirs[:2])
            np.testing.assert_equal([end[:4] for end in ours.ends], [end[:4] for end in theirs.ends])
        here, there = (int(end.figures["process"]) for end in ours.ends)
        assert here == os.getpid() != there

        Path(f"fail-{there}").touch()
        with pytest.raises(policygrad.EnvironmentFault, match=r"copy 2.*valve 7"):
            envs.step([0, 0, 0], EVERYONE)
        psutil.Process(there).kill()
        with pytest.raises(policygrad.EnvironmentFault, match=f"process {there}.* died"):
            envs.step([0, 0, 0], EVERYONE)


@pytest.mark.parametrize("quirk", ["knows_its_number", "only_in_process"])
def test_copies_stay_if_they_differ_or_fail_in_another_process(monkeypatch, quirk):
    with helped(monkeypatch, **{quirk: os.getpid()}) as (envs, _):
        ends = [end for _ in range(5) for end in envs.step([0, 0, 0], EVERYONE).ends]
        assert [end.figures["process"] for end in ends] == [os.getpid()] * 3


@pytest.mark.slow
@pytest.mark.parametrize("update", ["--layer-norm", "--joint-clip"], ids=["in halves", "whole"])
def test_threads_change_nothing_but_the_speed(update):
    wide = "--hidden", "256,256", "--minibatch-size", 256, "--epochs", 1, update, "--eval-episodes", 1
    for threads in "13":
        cli("train", CUE, *wide, "--steps", 1, "--no-audit", "--out", threads, env=os.environ | {"PJRT_NPROC": threads})
    assert same_weights("1", "3")
