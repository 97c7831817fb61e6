"""What starting, failing and resuming leave on disk."""

from pathlib import Path

import filelock
import pytest
from click.testing import CliRunner
from projects import TINY, contents, project, task, write

import policygrad
from policygrad import BadInput, EnvironmentFault
from policygrad.cli.training import resume


def test_resuming_a_finished_run_changes_nothing_even_if_the_environment_now_raises():
    run = policygrad.train(project(), **TINY)
    before = contents(run)
    write("task.py", task(step="raise KeyError"))
    assert policygrad.resume(run).evaluation == policygrad.resume_seeds(run)[0].evaluation == run.evaluation
    assert contents(run) == before
    with pytest.raises(EnvironmentFault, match="stays as it had finished"):
        policygrad.resume(run, steps=128)
    assert policygrad.resume(run).evaluation == run.evaluation


@pytest.mark.slow
def test_a_second_command_leaves_a_live_seed_alone():
    (run,) = policygrad.train_seeds(project(), 1, out="group", **TINY)
    (run.path / "summary.json").unlink()
    with filelock.FileLock(run.path / ".lock"), pytest.raises(BadInput, match="Another process"):
        policygrad.train_seeds(project(), 1, out="group", **TINY)
    assert not (run.path / "summary.json").exists()


@pytest.mark.parametrize("code", [task("", step="raise KeyError"), task("").replace("return 0, {}", "raise KeyError")])
def test_a_run_that_fails_before_its_first_step_leaves_nothing(code):
    write("task.py", code)
    with pytest.raises(EnvironmentFault, match="KeyError") as fault:
        policygrad.train("task.py:Task", **TINY)
    assert "resume" not in str(fault.value)
    assert not Path("runs").exists()


def test_a_run_stands_for_its_folder():
    run = policygrad.train(project(), **TINY)
    assert policygrad.load(run).act(0) in (0, 1)
    assert policygrad.resume(run, steps=128).steps == 128
    assert policygrad.train(project(), start_from=run, **TINY).steps == 64
    assert policygrad.diagnose(run).findings is not None
    assert policygrad.export(run).exists()
    assert policygrad.write_report(run).exists()


def test_resume_on_a_quoted_home_path(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    policygrad.train(project(), out="~/run", **TINY)
    result = CliRunner().invoke(resume, ["~/run", "--steps", "128"])
    assert "to 128 steps" in result.output
