"""Windows, notebooks, odd consoles and servers with no display, as far as Linux can stand in for them."""

import os
import platform
import signal
import stat
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest
from helpers import COMMAND, TESTS, cli, wait_for

import policygrad
from policygrad.api.progress import progress_bar
from policygrad.errors import shell
from policygrad.processes import Child
from policygrad.runs.files import write_json

STORED = TESTS / "stored" / "format-1/ppo"


@pytest.mark.parametrize("like_windows", [False, True])
def test_a_child_is_asked_to_save_without_a_signal_from_outside(like_windows, monkeypatch):
    class Job:
        def work(self):
            if like_windows:
                del signal.pthread_kill
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                Path("started").touch()
                while True:
                    time.sleep(0.01)
            finally:
                Path("saved").touch()

    monkeypatch.setattr(subprocess.Popen, "terminate", lambda process: os.kill(process.pid, signal.SIGKILL))
    child = Child(Job)
    child.send("work")
    wait_for(Path("started").exists)
    child.terminate()
    child.close(20)
    assert Path("saved").exists()


def test_a_childs_standard_input_is_not_its_pipe():
    class Reader:
        def is_pipe(self):
            return stat.S_ISFIFO(os.fstat(0).st_mode)

    child = Child(Reader)
    child.send("is_pipe")
    assert child.receive(60) is False
    child.close()


def test_a_file_that_is_briefly_open_is_replaced_and_its_folder_synced(monkeypatch):
    refusals, synced, replace = [PermissionError()] * 2, [], Path.replace

    def replace_unless_open(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(stat.S_ISDIR(os.fstat(descriptor).st_mode)))
    write_json(Path("a.json"), 1)
    assert (Path("a.json").read_text(), synced) == ("1\n", [False, True])


def test_commands_for_windows_have_double_quotes(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert shell("resume", r"runs\my run", "a&b", "--lam", 0.9) == r'resume "runs\my run" "a&b" --lam 0.9'


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "journal"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_path_that_the_console_cannot_spell():
    assert "Wrote" in cli("journal", "--out", "日誌.md", env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout


def test_xla_flags_may_name_a_file():
    Path("flags.txt").write_text("--xla_force_host_platform_device_count=3")
    code = "from policygrad import runtime; runtime.platform(); import jax; print(jax.device_count('cpu'))"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"XLA_FLAGS": "flags.txt"}) == b"3\n"


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    with progress_bar("Task", "steps") as advance:
        advance(500, 1000, "return 3")
        assert f"[{'#' * 15}{'-' * 15}] 500 of 1,000 steps" in capsys.readouterr().err


def test_play_leaves_the_process_as_it_was_and_names_a_missing_display(monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    def render(_):
        assert os.environ["SDL_VIDEODRIVER"] == "dummy"
        raise RuntimeError("an OpenGL platform library has not been loaded into this process")

    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    monkeypatch.setattr(CartPoleEnv, "render", render)
    with pytest.raises(policygrad.BadInput, match="MUJOCO_GL=egl"):
        policygrad.play(STORED, "a.gif")
    assert "SDL_VIDEODRIVER" not in os.environ
