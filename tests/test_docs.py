"""The docs' commands and code run as shown, page by page."""

import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TESTS, cli, metrics, python

from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (file|needs): (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def run_page(page):
    shutil.copytree(ROOT / "examples", "examples")
    outputs = []
    for mark, name, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark == "file":
            Path(name).write_text(code)
        elif language == "python":
            if mark == "needs":
                pytest.importorskip(name)
            outputs.append(python(code))
        elif language == "sh":
            commands = re.findall(r"(?:^|\.venv/bin/)policygrad (.*)", code, re.MULTILINE)
            outputs += [cli(*shlex.split(command, comments=True)).stdout for command in commands]
    return outputs


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page.stem != "tutorial"], ids=lambda page: page.stem)
def test_page(page):
    run_page(page)
    links = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_tutorial_goes_from_a_failing_run_to_a_good_one():
    outputs = run_page(ROOT / "docs/tutorial.md")
    verdicts = [output.splitlines()[0] for output in outputs if output.startswith(("PROBLEM", "Nothing", "No prob"))]
    expected = "quitting_pays", "No problem found", "Nothing wrong.", "step_too_large"
    assert [words in verdict for words, verdict in zip(expected, verdicts, strict=True)] == [True] * 4
    failing, good = (RunFolder(f"runs/{name}").summary["evaluation"]["info"] for name in ("drone", "mended"))
    assert failing["is_success"] < 0.2 and good["is_success"] > 0.8
    assert "quitting_pays" in Path("drone.html").read_text()
    assert float(outputs[-1].strip("[]")) > 0


def test_every_setting_and_metric_is_documented(cartpole):
    settings, runs = ((ROOT / f"docs/{name}.md").read_text() for name in ("settings", "runs"))
    assert [
        name
        for name, field in Settings.model_fields.items()
        if f"| `{name}` |" not in settings or field.description not in settings
    ] == []
    assert {name for row in metrics(cartpole.path) for name in row if f"`{name}`" not in runs} == set()


def test_the_benchmark_command_knows_every_name_in_the_docs():
    named = {name for page in PAGES for name in re.findall(r"python -m benchmarks (\w+)", page.read_text())}
    usage = subprocess.check_output([sys.executable, "-m", "benchmarks", "--help"], cwd=ROOT, text=True)
    assert len(named) >= 5
    for name in named:
        assert name in usage
        assert callable(importlib.import_module(f"benchmarks.{name}").main)
