"""Secrets and absolute paths stay out of what is made to be shared."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TESTS, cli

import policygrad

SECRETS = {"colour": "sk-live-12345", "n": 48151623, "login": {"hunter": ["k3y"]}}
PRIVATE = ("sk-live", "48151623", "hunter", "k3y", "Doe", "Acme", "other-key", "in-the-error")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_shareable(text, tmp_path):
    assert [word for word in (*PRIVATE, tmp_path.name) if word in text] == []


@pytest.mark.parametrize("home", ["/home/Jo Doe/Drive - Acme", r"C:\Users\Jo Doe\Acme"])
def test_the_page_and_the_markdown_journal(home, tmp_path):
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
        "result": "1 -> 2",
    }
    (first / "journal.jsonl").write_text(json.dumps(entry))
    Path("project").mkdir()
    cli("report", first, second, cwd="project")
    page = Path("project/report.html").read_text()
    markdown = cli("journal", first, "--markdown", cwd="project").stdout
    assert_shareable(page + markdown, tmp_path)
    assert all(words in page for words in ("9.81", "colour", "first/settings.json", "earlier", "failed", "expired"))
    assert all(words in markdown for words in ("(first)", "colour", "earlier", "log.txt"))


def test_another_trainers_settings(tmp_path):
    with policygrad.Recorder(tmp_path / "run", SECRETS | {"learning_rate": 0.0001234}) as recorder:
        recorder.update(episode_returns=[1], steps=1)
    page = policygrad.write_report(recorder.path).read_text()
    assert_shareable(page, tmp_path)
    assert "0.0001234" in page
