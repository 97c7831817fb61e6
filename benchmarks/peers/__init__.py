"""The peers. Each is installed in an environment of its own, and driven by a script beside this file."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

from benchmarks.common import WORK

TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "sb3": [TORCH, "stable-baselines3~=2.9.0", "gymnasium[box2d]"],
    "sbx": [TORCH, "sbx-rl~=0.28.0", "gymnasium[mujoco]"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
}
# Idle threads spin, which would count as CPU time.
ONE_THREAD = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")
SCRIPTS = {"sb3": "run_sb3.py", "sbx": "run_sb3.py", "rejax": "run_rejax.py", "policygrad": "run_ours.py"}


def interpreter(peer: str) -> str:
    if peer == "policygrad":
        return sys.executable
    home = WORK / "peers" / peer
    if not (home / "installed").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        (home / "installed").touch()
    return str(home / "bin/python")


def command(peer: str, **job: Any) -> list[str]:
    return [interpreter(peer), str(Path(__file__).with_name(SCRIPTS[peer])), json.dumps(job | {"peer": peer})]


def ask(arguments: list[str], **options: Any) -> dict[str, Any]:
    """What a command prints as JSON."""
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True, **options).stdout)
