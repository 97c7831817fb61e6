"""From a request to a checked plan, before any work is done or any folder made."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.records import open_recorded, record_task
from policygrad.envs.source import Source
from policygrad.envs.task import Task
from policygrad.errors import BadInput, import_extra, shell
from policygrad.policy.actions import Ranges
from policygrad.policy.network import Network
from policygrad.policy.policy import Policy
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings, canonical, resolve
from policygrad.training.limits import check_limits

MAX_EPISODE_CAP = 10_000
# What gives a policy's weights their meaning.
POLICY_SHAPE = ("hidden", "activation", "shared_trunk", "spread", "normalize_observations", "normalize_rewards")
FIXED_FOR_A_RUN = (*POLICY_SHAPE, "algo", "seed", "num_envs", "env_args", "initial_spread", "replay_size", "start_from")


@dataclasses.dataclass(frozen=True)
class Plan:
    task: Task
    settings: Settings
    preset: str
    backend: str

    @classmethod
    def new(cls, env: Any, flags: Mapping[str, Any], config: Path | None = None, preset: str | None = None) -> "Plan":
        source = Source.of(env)
        flags = {name: Path(value) if isinstance(value, os.PathLike) else value for name, value in flags.items()}
        settings, preset, chosen, if_continuous = resolve(flags, config, preset, source.name if source.spec else None)
        task = Task.open(source, settings)
        fitted = dict(if_continuous) if isinstance(task.actions, Ranges) else {}
        if settings.algo == "reinforce":
            fitted["rollout_steps"] = min(task.limit or settings.rollout_steps, MAX_EPISODE_CAP)
        if not task.copyable:
            fitted = {"num_envs": 1, "rollout_steps": settings.batch_size} | fitted
        elif settings.workers > settings.num_envs:
            fitted["num_envs"] = settings.workers
        if settings.start_from:
            earlier = RunFolder(settings.start_from).settings
            fitted |= {name: getattr(earlier, name) for name in POLICY_SHAPE}
            settings = settings.changed(start_from=Path(settings.start_from).expanduser().resolve())
        fitted = {name: value for name, value in fitted.items() if name not in chosen}
        return cls.checked(task, settings.changed(**fitted), preset)

    @classmethod
    def checked(cls, task: Task, settings: Settings, preset: str, resuming: bool = False) -> "Plan":
        if settings.algo == "dqn" and isinstance(task.actions, Ranges):
            raise BadInput(f"dqn needs discrete actions, and {task.name}'s are a Box. Use --algo ppo.")
        if not task.copyable and (settings.num_envs > 1 or settings.workers):
            raise BadInput(
                f"This instance of {task.name} cannot be copied. Set num_envs=1 and no workers, or pass a function "
                "that makes a new one."
            )
        if settings.workers > settings.num_envs:
            raise BadInput(f"{settings.workers} workers cannot share {settings.num_envs} environments. Use fewer.")
        if settings.tensorboard:
            import_extra("tensorboardX", "tensorboard")
        backend = _choose_backend(task, settings)
        network = Network.of(settings, task.observations.size, task.actions)
        check_limits(settings, network, backend)
        if settings.start_from and not resuming:
            _check_start(task, settings, network)
        return cls(task, settings, preset, backend)

    @classmethod
    def resumed(cls, run: RunFolder, env: Any, changes: Mapping[str, Any]) -> "Plan":
        """A stored run with some settings changed. Each change is applied or refused."""
        changes = {canonical(name): value for name, value in changes.items()}
        old, onward = run.settings, f"Begin a new one, with --start-from {shell(run.path)}."
        if isinstance(changes.get("env_args"), dict):
            changes["env_args"] = old.env_args | changes["env_args"]
        new = old.changed(**changes)
        for name in changes:
            if getattr(new, name) == getattr(old, name):
                continue
            if name in FIXED_FOR_A_RUN:
                raise BadInput(f"{name} cannot change within a run. {onward}")
            if reason := new.why_unused(name):
                raise BadInput(f"{reason}. Leave it out.")
        task = open_recorded(run, env, new)
        pinned = new.model_copy(update={"backend": run.info["backend"]}) if new.backend == "auto" else new
        if pinned.backend != run.info["backend"] or (pinned.backend == "compiled" and new.workers):
            raise BadInput(f"The back end is {run.info['backend']}, and cannot change within a run. {onward}")
        return dataclasses.replace(cls.checked(task, pinned, run.info["preset"], resuming=True), settings=new)

    def create(self, path: Path) -> RunFolder:
        env = record_task(self.task, path, self.settings.env_args)
        info = {"trainer": "policygrad", "env": env, "preset": self.preset}
        return RunFolder.create(
            path,
            info | {"backend": self.backend, "action_size": self.task.actions.entries},
            self.settings.model_dump(mode="json"),
        )


def _choose_backend(task: Task, settings: Settings) -> str:
    if settings.backend == "gymnasium" or (settings.backend == "auto" and settings.workers):
        return "gymnasium"
    if settings.workers:
        raise BadInput("The compiled back end has no workers. Leave workers out, or use --backend gymnasium.")
    if task.compiles:
        return "compiled"
    if settings.backend == "compiled":
        raise BadInput(
            f"{task.name} has no compiled twin: those exist for the classic-control ids, with no changed arguments "
            "or time limit. Use --backend gymnasium, or write it as a policygrad.JaxEnv."
        )
    return "gymnasium"


def _check_start(task: Task, settings: Settings, network: Network) -> None:
    earlier = RunFolder(settings.start_from or "")
    policy = Policy.from_tensors(*read_policy(earlier.path))
    policy.check_fits(task.observations, task.actions, task.name)
    differing = [name for name in POLICY_SHAPE if getattr(settings, name) != getattr(earlier.settings, name)]
    if differing or network.head != policy.network.head:
        name = differing[0] if differing else "algo"
        raise BadInput(
            f"To start from {earlier.path}, {name} must be {getattr(earlier.settings, name)}, as it is there."
        )
