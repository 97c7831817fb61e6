"""A wheel and a git URL each install outside the checkout. The dependencies are the ones already here."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TESTS

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_install_and_train(kind, tmp_path):
    shutil.copytree(TESTS.parent / "src", "project/src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(TESTS.parent / name, "project")
    pip, offline = (sys.executable, "-m", "pip", "--quiet"), ("--no-deps", "--no-index", "--no-build-isolation")
    if kind == "wheel":
        run(*pip, "wheel", *offline, "./project")
        package = str(next(Path().glob("*.whl")))
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for words in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "test")):
            run("git", *words, cwd="project")
        package = f"git+{(tmp_path / 'project').as_uri()}"
    run(*pip, "install", *offline, "--target", "site", package)
    shutil.rmtree("project")

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert run(sys.executable, "-c", "import policygrad; print(policygrad.__file__)", env=env).startswith(str(tmp_path))
    result = json.loads(run("site/bin/policygrad", "train", "CartPole-v1", "--steps", "50k", "--json", env=env))
    assert result["evaluation"]["greedy"] >= 475
    run("site/bin/policygrad", "report", result["run"], env=env)
    assert Path("site/policygrad/py.typed").exists()
