import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import TESTS, cli, same_weights
from projects import write

from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings

pytestmark = pytest.mark.slow

ONLY_LOOPBACK = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])

ENVIRONMENT = """
import os, pathlib, signal
from neighbour import Plain

class Mine(Plain):
    def __init__(self, near, far):
        super().__init__()
        self.bonus = float(open(near).read()) + float(open(far).read())
        self.far, self.episodes = far, 0

    def reset(self, **named):
        self.episodes += 1
        if self.episodes > 20:  # later than any trial run at home would get
            self.bonus = 2 + float(open(f"days/{{self.episodes % 3}}.csv").read())
        return super().reset(**named)

    def pay(self, action):
        if self.steps == 200 and (node := os.environ.get("RAY_RAYLET_PID")):
            notes = pathlib.Path({notes!r})
            (notes / f"node-{{node}}").write_text(f"{{__file__}} {{self.far}}")
            if not (notes / "killed").exists():
                (notes / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return action + self.bonus + self.np_random.random()
"""


def test_two_ray_nodes_match_local_processes_and_outlive_a_killed_worker(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ONLY_LOOPBACK, "true"]).returncode:
        assert not os.environ.get("CI"), "CI must be able to make a network namespace"
        pytest.skip("Ray contacts outside addresses, so it is tested only in a network namespace")
    for folder in ("user", "home", "notes"):
        Path(folder).mkdir()
    Path("home/ray_bootstrap_config.yaml").write_text("{}")
    Path("user/mine.py").write_text(ENVIRONMENT.format(notes=str(tmp_path / "notes")))
    shutil.copy(TESTS / "own_envs.py", "user/neighbour.py")
    shutil.copy(TESTS / "own_networks.py", "user/net.py")
    Path("user/near.csv").write_text("1")
    for day in range(3):
        write(f"user/days/{day}.csv", str(day + 1))
    Path("user/rule.py").write_text("def always(observation):\n    return 1\n")
    fixed = Settings(steps=1000, audit=False, eval_episodes=1).model_dump(exclude={"activation"})
    Path("user/fixed.json").write_text(json.dumps(fixed))  # so the search has one candidate, and ends early
    Path("far.csv").write_text("2")
    data = f"--env-arg near=near.csv --env-arg far={tmp_path}/far.csv"
    commands = [
        f"train mine.py:Mine {data} --steps 3000 --seeds 4 --out ray",
        f"sweep mine.py:Mine {data} --steps 1000 --vary lam=0.5 --seeds 1 --network net.py:plain --out sweep",
        f"train mine.py:Mine {data} --steps 3000 --seeds 4 --out ray",  # which finds its data unchanged
        f"tune mine.py:Mine {data} --config fixed.json --controller rule.py:always --out search",
    ]
    with tempfile.TemporaryDirectory(prefix="ray") as short_path:
        settings = {
            "HOME": str(tmp_path / "home"),
            "RAY_TMPDIR": short_path,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        }
        scenario = [*ONLY_LOOPBACK, sys.executable, str(TESTS / "ray_scenario.py"), *commands]
        done = subprocess.run(scenario, env=os.environ | settings, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr

    cli(*commands[0].replace("--out ray", "--out local").split(), cwd="user")
    assert all(same_weights(f"user/ray/seed-{seed}", f"user/local/seed-{seed}") for seed in range(4))
    assert json.loads(Path("user/sweep/sweep.json").read_text())["winner"] == {"lam": 0.5}
    search = json.loads(Path("user/search/search.json").read_text())
    assert search["slots"] == 2 and {x["result"]["status"] for x in search["trials"] + search["verdict"]} == {
        "finished"
    }
    assert RunFolder("user/search/verdict-1/tuned/seed-1000000").summary["evaluation"]["controller"] > 20
    assert Path("notes/killed").exists()
    imported = [note.read_text() for note in Path("notes").glob("node-*")]
    assert len(imported) == 2
    assert not any(file.startswith(str(tmp_path)) for note in imported for file in note.split())


def test_a_cluster_that_is_not_there():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "No Ray cluster" in cli("train", "CartPole-v1", "--seeds", 2, "--ray", address, status=2).stderr
