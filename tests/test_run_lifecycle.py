"""What starting, failing and resuming leave on disk."""

import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from click.testing import CliRunner
from projects import TINY, contents, project, task, write

import policygrad
from policygrad import BadInput, EnvironmentFault
from policygrad.cli.training import resume
from policygrad.runs.checkpoints import write_checkpoint
from policygrad.runs.folder import fresh_path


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


def test_two_commands_at_once_get_a_folder_each():
    assert fresh_path("task", "ppo") != fresh_path("task", "ppo")


def test_a_checkpoint_that_is_open_is_deleted_later_and_stops_no_run(monkeypatch):
    refusals, unlink = [PermissionError()] * 2, Path.unlink

    def unlink_unless_open(file, **options):
        if file.stem == f"{2:013d}" or (file.stem.isdecimal() and refusals and refusals.pop()):
            raise PermissionError
        unlink(file, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unless_open)
    for steps in range(1, 5):
        write_checkpoint(Path("run"), steps, {}, {})
    assert sorted(int(file.stem) for file in Path("run/checkpoints").iterdir()) == [2, 3, 4]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_what_an_environment_prints_under_the_progress_bar_stays_text():
    import pty

    code = (
        "import sys; from policygrad.api.progress import progress_bar\n"
        "with progress_bar('it', 'steps'): print('[/data/day.csv] :smile:', end='', file=sys.stderr, flush=True)"
    )
    screen, terminal = pty.openpty()
    status = subprocess.run(
        [sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ).returncode
    assert status == 0 and b"[/data/day.csv] :smile:" in os.read(screen, 10_000)
