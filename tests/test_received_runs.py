"""A run folder alone runs no code of its sender's choosing, and the user's own runs need no flag."""

import contextlib
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from projects import TINY, project, task, write

import policygrad
from policygrad import BadInput
from policygrad.diagnostics.doctor.advice import advise
from policygrad.provenance.trust import record_address, resolve_function
from policygrad.runs.folder import RunFolder

MARKS = task("open('ran', 'w').close()", "1")
COMMANDS = [
    policygrad.evaluate,
    policygrad.play,
    policygrad.measure,
    lambda run: policygrad.resume(run, steps=128),
    lambda run: policygrad.resume_seeds(run, steps=128),
    lambda run: policygrad.try_change(run, {"gamma": 0.5}),
    lambda run: policygrad.train(config=f"{run}/settings.json"),
]


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def as_format_1(run, address):
    file = Path(address.rpartition(":")[0])
    digest = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
    edit(f"{run}/run.json", format=1, env={"name": address.rpartition(":")[2], "address": address, "sha256": digest})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("project")):
        policygrad.train(project(), out="inbox/run", audit=False, **TINY)
    return folder


@pytest.fixture
def run(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return "inbox/run"


@pytest.mark.parametrize(
    ("address", "arguments"),
    [
        ("inbox/run/theirs.py:Task", {}),
        ("{cwd}/inbox/run/theirs.py:Task", {}),
        ("inbox.run.theirs:Task", {}),
        ("inbox/theirs.py:Task", {}),
        ("os:system", {"command": "touch ran"}),
        ("subprocess:Popen", {"args": ["touch", "ran"]}),
        ("gymnasium:make", {"id": "inbox.run.theirs:Task-v0"}),
        ("chores.py:clean", {}),
        ("chores:Task-v0", {}),
        ("any_id.py:make", {"name": "chores:Task-v0"}),
        ("task.py:Task", {"data": "inbox/run/theirs.py"}),
    ],
)
@pytest.mark.parametrize("whole_record", [True, False])
def test_a_received_run_runs_nothing(address, arguments, whole_record, run):
    write("inbox/run/theirs.py", MARKS)
    write("inbox/theirs.py", MARKS)
    write("chores.py", "open('ran', 'w').close()\ndef clean(): pass")
    write("any_id.py", "import gymnasium\ndef make(name): return gymnasium.make(name)")
    address = address.format(cwd=Path.cwd())
    if whole_record:
        as_format_1(run, address)
    else:
        place = address.rpartition(":")[0]
        record = RunFolder(run).info["env"] | {"address": address, "file": place, "file_from_run": f"../../{place}"}
        edit(f"{run}/run.json", env=record)
    edit(f"{run}/settings.json", env_args=arguments)
    for command in COMMANDS:
        with pytest.raises(BadInput, match=r"If you trust|Cannot find"):
            command(run)
    assert not Path("ran").exists()
    assert address not in advise(RunFolder(run), {"gamma": 0.5})[1]


def test_not_from_inside_the_folder_nor_through_its_settings(run, monkeypatch):
    write("inbox/run/theirs.py", MARKS)
    as_format_1(run, "theirs:Task")
    monkeypatch.chdir(run)
    with pytest.raises(BadInput, match="--env theirs:Task"):
        policygrad.evaluate(".")
    edit("settings.json", env="theirs.py:Task")
    with pytest.raises(BadInput, match="may not choose the code"):
        policygrad.train(config="settings.json")
    assert not Path("ran").exists()


def test_a_recorded_function_is_found_again_and_no_other_is(monkeypatch, tmp_path):
    write("rules.py", "def rule(observation): return 0\ndef clean(): pass")
    record = record_address("rules.py:rule", Path("runs/one"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert resolve_function(record, Path("runs/one"), 1, "--controller") == f"{Path.cwd()}/rules.py:rule"
    with pytest.raises(BadInput, match="--controller"):
        resolve_function(record | {"address": "rules.py:clean"}, Path("runs/one"), 1, "--controller")


def test_resuming_a_run_of_format_1_records_no_change_of_environment():
    run = policygrad.train(project(), **TINY).path
    as_format_1(run, f"{Path.cwd()}/task.py:Task")
    for steps in (128, 192):
        policygrad.resume(run, steps=steps)
    assert [set(change["settings"]) for change in RunFolder(run).info["changes"]] == [{"steps"}] * 2


def test_the_user_may_name_the_code(run):
    write("inbox/run/theirs.py", MARKS)
    as_format_1(run, "inbox/run/theirs.py:Task")
    assert policygrad.evaluate(run, env="inbox/run/theirs.py:Task")["greedy"] == 1


@pytest.mark.parametrize("address", ["task.py:Task", "task:Task", "more.py:make", "more.py:Sub", "more.py:Mine-v0"])
@pytest.mark.parametrize("format_1", [True, False])
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_own_runs_on_a_new_machine(address, format_1, monkeypatch, tmp_path):
    project("old")
    more = """
    import gymnasium as gym
    import task
    class Sub(task.Task): pass
    def make():
        env = Sub()
        return env
    gym.register("Mine-v0", "task:Task")
    """
    write("old/more.py", more)
    monkeypatch.chdir("old")
    policygrad.train(address, out="runs/one", **TINY)
    if format_1:
        as_format_1("runs/one", f"{Path.cwd()}/{address}" if ".py" in address else address)
    monkeypatch.chdir(tmp_path)
    shutil.move("old", "new")
    monkeypatch.chdir("new")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write("params.py", "PAY = 2\n")
    assert policygrad.evaluate("runs/one")["greedy"] == 2
    assert policygrad.train(config="runs/one/settings.json").evaluation["greedy"] == 2


@pytest.mark.parametrize("address", ["gymnasium.envs.classic_control:CartPoleEnv", "CartPole-v1"])
def test_an_installed_environment_needs_no_flag(address, monkeypatch, tmp_path):
    run = policygrad.train(address, max_episode_steps=5, **TINY)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert policygrad.evaluate(run)["greedy"] == 5
