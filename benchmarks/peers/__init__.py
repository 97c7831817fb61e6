"""The peers. Each is installed in an environment of its own, and driven by a script beside this file."""

import contextlib
import json
import os
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import WORK, pinned

TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "sb3": [TORCH, "stable-baselines3~=2.9.0", "sb3-contrib~=2.9.0", "gymnasium[box2d,mujoco]", "minatar"],
    "sbx": [TORCH, "sbx-rl~=0.28.0", "gymnasium[mujoco]", "minatar"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
}
# Idle threads spin, which would count as CPU time.
ONE_THREAD = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"], "1")
NAMES = {"sb3": "Stable-Baselines3", "sbx": "SBX", "contrib": "sb3-contrib", "rejax": "rejax"}
TIMERS = {"policygrad": "time_ours.py", "rejax": "time_rejax.py"} | dict.fromkeys(
    ["sb3", "sbx", "contrib"], "time_sb3.py"
)


def interpreter(peer: str) -> str:
    if peer == "policygrad":
        return sys.executable
    peer = "sb3" if peer == "contrib" else peer
    home = WORK / "peers" / peer
    if not (home / "installed").exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        (home / "installed").touch()
    return str(home / "bin/python")


def command(peer: str, script: str, **job: Any) -> list[str]:
    return [interpreter(peer), str(Path(__file__).with_name(script)), json.dumps(job | {"peer": peer})]


def ask(arguments: list[str], **options: Any) -> dict[str, Any]:
    """What a command prints as JSON."""
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True, **options).stdout)


@contextlib.contextmanager
def warm(peer: str, cores: int = 1, **job: Any) -> Iterator[tuple[str, Callable[[], float]]]:
    """A contender's version, and a function that makes it train for one round and gives its steps a second."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(pinned(cores, command(peer, TIMERS[peer], **job)), **pipes) as process:
        assert process.stdin and process.stdout
        answers = map(json.loads, process.stdout)

        def one_round() -> float:
            print(file=process.stdin, flush=True)
            return next(answers)

        yield next(answers), one_round
