import psutil
import pytest
from cases.awkward_envs import MaskedActions
from helpers import CUE, gone, line_count, same_weights, start, wait_for
from own_envs import Troubled

import policygrad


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
