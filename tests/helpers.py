import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file

TESTS = Path(__file__).parent
CASES = TESTS / "cases"
INVENTORY = f"{CASES}/inventory.py:Inventory"
CUE = f"{CASES}/awkward_envs.py:Cue"
COMMAND = [sys.executable, "-m", "policygrad"]


def cli(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def line_count(run):
    file = Path(run, "metrics.jsonl")
    return file.read_bytes().count(b"\n") if file.exists() else 0


def metrics(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def same_weights(first, second):
    a, b = (load_file(Path(run, "policy.safetensors")) for run in (first, second))
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
