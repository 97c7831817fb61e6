"""A user's project on disk, whose environment pays a known return."""

import textwrap
from pathlib import Path

TINY = {"steps": 64, "num_envs": 2, "rollout_steps": 32, "epochs": 1, "eval_episodes": 1, "progress": False}
TASK = """
import gymnasium as gym
{imports}

class Task(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    BONUS = 0

    def __init__(self, data=None):
        self.extra = float(open(data).read()) if data else 0

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        {step}
        return 0, float({pay}) + self.extra + self.BONUS, True, False, {{}}
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))


def task(imports="import params", pay="params.PAY", step="pass"):
    return TASK.format(imports=imports, pay=pay, step=step)


def project(folder=".", pay=1):
    write(f"{folder}/task.py", task())
    write(f"{folder}/params.py", f"PAY = {pay}\n")
    return f"{folder}/task.py:Task"


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path(folder).rglob("*") if file.is_file()}
