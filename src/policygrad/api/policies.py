"""What can be done with a run's policy: load, score, export and film it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.inference.onnx import to_onnx
from policygrad.inference.policy import Policy
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.outputs import check_output
from policygrad.runs.policies import policy_of
from policygrad.settings import EVAL_EPISODES, FIRST_EVAL_SEED


def load(run: Path | str, best: bool = False) -> Policy:
    """The last policy of a run, or its best. This imports neither the environment nor JAX."""
    return policy_of(_ours(run), best)


def evaluate(
    run: Path | str,
    episodes: int | None = None,
    *,
    best: bool = False,
    seed: int = FIRST_EVAL_SEED,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    controller: Any = None,
) -> dict[str, Any]:
    """Mean returns of the greedy, the sampled and a random policy. Episode i starts from `seed + i`.

    A `controller`, as a function from observation to action or as `FILE.py:function`, plays the same episodes.
    """
    from policygrad.evaluation import evaluate as scoring
    from policygrad.evaluation.controller import Controller
    from policygrad.evaluation.stored import open_stored
    from policygrad.provenance.named_code import controller_source

    folder = _ours(run)
    saved = read_policy(folder.path, best)
    if episodes is None:
        episodes = folder.summary.get("evaluation", {}).get("episodes", folder.settings.eval_episodes)
    checked = folder.settings.changed(eval_episodes=episodes, seed=seed)
    episodes, seed = checked.eval_episodes or EVAL_EPISODES, checked.seed
    rule = None if controller is None else controller_source(controller)
    with open_stored(folder, saved, env, min(episodes, scoring.MAX_ENVS), env_args) as (policy, task, envs, cap):
        rival = (
            {"controller": scoring.play_controller(envs, Controller(rule, task), episodes, cap, seed)} if rule else {}
        )
        players = scoring.players(policy, seed)
        results = {name: scoring.play(envs, player, episodes, cap, seed) for name, player in players.items()}
    return scoring.describe(results | rival, cap) | {"env_args": task.arguments}


def export(run: Path | str, out: Path | str | None = None, *, best: bool = False, force: bool = False) -> Path:
    """The greedy policy as one ONNX file. `force` lets it replace a file that policygrad did not write."""
    policy, path = load(run, best), check_output(out or Path(run, "policy.onnx"), ".onnx", force=force)
    write_atomically(path, to_onnx(policy))
    return path


def play(
    run: Path | str,
    out: Path | str | None = None,
    *,
    best: bool = False,
    seed: int = FIRST_EVAL_SEED,
    env: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Film one greedy episode as a GIF. Returns the `file` and the episode's `return`."""
    from policygrad.evaluation.stored import load_stored
    from policygrad.evaluation.video import record_video

    folder, path = _ours(run), check_output(out or Path(run, "episode.gif"), ".gif", force=force)
    policy, task, cap = load_stored(folder, read_policy(folder.path, best), env)
    gif, total = record_video(
        task, policy, folder.settings.changed(seed=seed).seed, cap, folder.settings.worker_timeout
    )
    write_atomically(path, gif)
    return {"file": path, "return": total}


def _ours(run: Path | str) -> RunFolder:
    folder = RunFolder(run)
    if not folder.is_ours:
        raise BadInput(f"{run} was trained by {folder.info['trainer']}, and holds no policy. Use doctor or report.")
    return folder
