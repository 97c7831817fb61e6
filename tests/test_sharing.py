"""Secrets and absolute paths stay out of what is made to be shared."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import TESTS

import policygrad
from policygrad.cli import policygrad as commands
from policygrad.runs.folder import fresh_path
from policygrad.runs.policies import made_with
from policygrad.settings import Settings

SECRETS = {"colour": "sk-live-12345", "n": 48151623, "login": {"hunter": ["k3y"]}}
PRIVATE = ("sk-live", "48151623", "hunter", "k3y", "Doe", "Acme", "other-key", "in-the-error")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_shareable(text, tmp_path):
    assert [word for word in (*PRIVATE, tmp_path.name) if word in text] == []


@pytest.mark.parametrize("home", ["/home/Jo Doe/Drive - Acme", r"C:\Users\Jo Doe\Acme"])
def test_the_page_and_the_markdown_journal(home, tmp_path, monkeypatch):
    names = "first", "env_args=--colour----other-key---1a2b3c"
    first, second = (
        Path(shutil.copytree(TESTS / "stored" / "format-1/ppo", tmp_path / "Jo Doe" / name)) for name in names
    )
    edit(first / "settings.json", env_args=SECRETS | {"g": 9.81}, start_from=f"{home}/earlier")
    edit(first / "run.json", env={"name": "Room", "address": f"{home}/room.py:Room", "sha256": None})
    edit(first / "summary.json", status="failed", error="in-the-error: not finite, and was dropped")
    entry = {
        "time": "today",
        "task": f"Room with ppo, 3,072 steps, 5 seeds ({home}/first)",
        "change": f"env_args {SECRETS} -> {{'colour': 'other-key}}'}} and start_from None -> {home}/earlier",
        "why": f"sk-live-12345 expired, says {home}/log.txt",
        "result": "1 +/- 3 -> 2 +/- 4",
    }
    (first / "journal.jsonl").write_text(json.dumps(entry))
    Path("project").mkdir()
    monkeypatch.chdir("project")
    page = policygrad.write_report(first, second).read_text()
    markdown = CliRunner().invoke(commands, ["journal", str(first), "--markdown"], catch_exceptions=False).stdout
    assert_shareable(page + markdown, tmp_path)
    assert all(words in page for words in ("9.81", "colour", "first/settings.json", "earlier", "failed", "expired"))
    assert "1 +/- 3 -&gt; 2 +/- 4" in page
    assert all(words in markdown for words in ("(first)", "colour", "earlier", "log.txt"))


@pytest.mark.parametrize("home", ["/home/Jo Doe/Drive - Acme", r"C:\Users\Jo Doe\Acme"])
def test_a_users_algorithm_shows_by_its_name_alone(home, tmp_path):
    algo = f"{home}/mine.py:Mine"
    runs = fresh_path("Room", algo), Path("algo_args=--colour----other-key---1a2b3c")
    for run in runs:
        shutil.copytree(TESTS / "stored" / "format-2/ppo", run, dirs_exist_ok=True)
    edit(runs[0] / "settings.json", algo=algo, algo_args=SECRETS | {"beta": 0.125})
    page = policygrad.write_report(*runs).read_text()
    assert_shareable(page, tmp_path)
    assert all(words in page for words in ("runs/Room-mine.py-Mine-1", "<td>mine.py:Mine</td>", "0.125"))
    assert made_with(Settings().model_copy(update={"algo": algo}))["algo"] == "mine.py:Mine"


def test_another_trainers_settings(tmp_path):
    with policygrad.Recorder(tmp_path / "run", SECRETS | {"learning_rate": 0.0001234}) as recorder:
        recorder.update(episode_returns=[1], steps=1)
    page = policygrad.write_report(recorder.path).read_text()
    assert_shareable(page, tmp_path)
    assert "0.0001234" in page
