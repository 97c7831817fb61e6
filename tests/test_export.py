import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from cases import awkward_envs, inventory
from gymnasium import spaces
from helpers import CASES, TESTS, cli, python
from own_envs import Plain, Spaces
from PIL import Image

import policygrad

STORED = TESTS / "stored" / "format-1/ppo"


def onnx_actions(run, observations, masks=None):
    session = onnxruntime.InferenceSession(str(policygrad.export(run)))

    def leaf(observation, name):
        for key in [] if name == "observation" else name.split("."):
            observation = observation[int(key) if key.isdecimal() else key]
        return observation

    feed = {
        entry.name: np.array(
            masks if entry.name == "action_mask" else [leaf(o, entry.name) for o in observations], np.float32
        )
        for entry in session.get_inputs()
    }
    return session.run(["action"], feed)[0]


@pytest.mark.slow
@pytest.mark.parametrize("env", [inventory.Inventory, awkward_envs.LopsidedBox], ids=lambda env: env.__name__)
def test_the_trainer_a_new_process_and_onnxruntime_agree(env):
    log = []

    class Watched(env):
        def reset(self, *, seed=None, options=None):
            self.seen, info = super().reset(seed=seed)
            self.scored = seed == 10_000 and not log  # the trainer's first greedy episode
            return self.seen, info

        def step(self, action):
            log.extend([(self.seen, action)] * self.scored)
            self.seen, *rest = super().step(action)
            return self.seen, *rest

    run = policygrad.train(Watched, steps=20_000).path
    observations, taken = zip(*log)
    assert len(np.unique(taken, axis=0)) > 1
    text = json.dumps(observations, default=np.ndarray.tolist)
    loaded = python(f"import policygrad; print(policygrad.load({str(run)!r}).act_batch({text}).tolist())")
    np.testing.assert_allclose(json.loads(loaded), taken, rtol=1e-5)
    np.testing.assert_allclose(onnx_actions(run, observations), taken, rtol=1e-5)


NESTED = spaces.Dict(
    grid=spaces.Box(0, 9, (2, 2), np.int32),
    panel=spaces.Tuple((spaces.MultiDiscrete([2, 3], start=[5, -1]), spaces.MultiBinary(2))),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 5], [3, 1]], start=[[1, -2], [0, 7]]),
        spaces.MultiBinary((2, 2)),
        spaces.Box(-3, 4, (2, 2), np.int16),
        spaces.Box(0.1, 0.3, (), np.float64),
        spaces.Box(np.float32([2, -np.inf, -np.inf]), np.float32([np.inf, -5, np.inf])),
    ],
    ids=lambda space: f"{type(space).__name__}{space.shape}",
)
def test_every_space_trains_loads_and_exports(actions):
    NESTED.seed(0)
    run = policygrad.train(lambda: Spaces(NESTED, actions), algo="a2c", steps=500, actor_lr=0.03, hidden=8)
    observations = [NESTED.sample() for _ in range(50)]
    exported = onnx_actions(run.path, observations)
    assert exported.dtype == actions.dtype
    assert all(actions.contains(exported[i, ...]) for i in range(50))
    np.testing.assert_allclose(exported, run.policy.act_batch(observations), rtol=1e-4, atol=1e-5)


def test_masks_are_exported():
    run = policygrad.train(f"{CASES}/awkward_envs.py:MaskedActions", steps=2000).path
    assert onnx_actions(run, [[1, 0]] * 4, np.eye(4)).tolist() == [0, 1, 2, 3]


def test_export_starts_no_telemetry():
    """Once started, it leaves a device's identifier and a queue of events in the user's folders."""
    offline = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        assert not os.environ.get("CI"), "CI must be able to make a network namespace"
        pytest.skip("a failure would contact an outside address, so this runs only in a network namespace")

    def files_left_by(code, home):
        Path(home).mkdir()
        bare = {"PATH": os.environ["PATH"], "HOME": str(Path(home).absolute())}
        subprocess.run([*offline, sys.executable, "-c", code], env=bare, check=True)
        return [file.name for file in Path(home).rglob("*") if "onnxruntime" in str(file)]

    if not files_left_by("import onnxruntime", "control"):
        pytest.skip("this build of onnxruntime has no telemetry")
    assert not files_left_by(f"import policygrad; policygrad.export({str(STORED)!r}, 'a.onnx')", "home")


def test_export_turns_off_the_events_of_an_onnxruntime_that_is_already_imported(monkeypatch):
    calls, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: calls.append("run") or session(*a, **k))
    policygrad.export(STORED, "a.onnx")
    assert calls == ["off", "run"]


@pytest.mark.slow
def test_play_needs_no_display(cartpole, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    cli("play", cartpole.path, "--out", "episode.gif")
    with Image.open("episode.gif") as gif:
        assert gif.n_frames > 50


def test_play_explains_an_environment_that_cannot_draw():
    with pytest.raises(policygrad.BadInput, match="render"):
        policygrad.play(policygrad.train(Plain, steps=1).path)
