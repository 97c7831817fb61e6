"""From a request to a checked plan, before any work is done or any folder made."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from policygrad.algorithms import Algorithm, algorithm_named, build_algorithm
from policygrad.collect.acting import policy_graph
from policygrad.envs import named_code
from policygrad.envs.addresses import check_arguments, record_address
from policygrad.envs.named_code import NamedCode
from policygrad.envs.records import open_recorded, record_task
from policygrad.envs.source import Source
from policygrad.envs.task import Task
from policygrad.errors import BadInput, import_extra, log, shell
from policygrad.runs.folder import RunFolder
from policygrad.settings import Resolved, Settings, canonical, resolve
from policygrad.training import compatibility
from policygrad.training.compatibility import POLICY_SHAPE
from policygrad.training.limits import check_limits

MAX_EPISODE_CAP = 10_000
FIXED_FOR_A_RUN = (*POLICY_SHAPE, "algo", "seed", "num_envs", "env_args", "initial_spread", "replay_size", "start_from")


@dataclasses.dataclass(frozen=True)
class Plan:
    task: Task
    settings: Settings
    preset: str
    backend: str
    algorithm: Algorithm
    code: NamedCode
    held_out: Task | None
    """The evaluation environment, where it is not the training one."""

    @classmethod
    def new(cls, env: Any, flags: Mapping[str, Any], config: Path | None = None, preset: str | None = None) -> "Plan":
        source = Source.of(env)
        flags = {canonical(name): Path(x) if isinstance(x, os.PathLike) else x for name, x in flags.items()}
        flags, code = named_code.without_objects(flags)
        resolved = resolve(flags, config, preset, source.name if source.spec else None)
        settings, traits = resolved.settings, algorithm_named(resolved.settings.algo).traits
        for name in flags:
            reason = traits.why_unused(name, settings)
            if reason and getattr(settings, name) != getattr(resolved.unchosen, name):
                log.warning(f"{reason}.")
        if config and (config.parent / "run.json").is_file():  # it may be a stranger's
            code |= _code_of(RunFolder(config.parent), settings, skip=flags)
        inherited = {}
        if settings.start_from:
            earlier = RunFolder(settings.start_from)
            inherited = {name: getattr(earlier.settings, name) for name in POLICY_SHAPE if name not in resolved.chosen}
            settings = settings.changed(**inherited, start_from=earlier.path.resolve())
            if "network" in inherited:
                code |= named_code.recorded_code(earlier, settings, skip=["eval_env"])
        task = Task.open(source, settings)
        fitted = {
            name: x for name, x in _fitted_to(task, resolved).items() if name not in {*resolved.chosen, *inherited}
        }
        return cls.checked(task, settings.changed(**fitted), resolved.preset, code, resolved.chosen)

    @classmethod
    def checked(
        cls,
        task: Task,
        settings: Settings,
        preset: str,
        code: NamedCode,
        chosen: Collection[str],
        resuming: bool = False,
    ) -> "Plan":
        """`chosen` has the settings that the user set. Code that they name is imported, unless it is in `code`."""
        kind = algorithm_named(settings.algo)
        settings, code = kind.traits.fitted(settings, chosen), named_code.chosen_code(settings, code)
        if conflict := kind.conflict(settings) or compatibility.conflict(kind, task, settings):
            raise BadInput(f"{conflict}.")
        if settings.tensorboard:
            import_extra("tensorboardX", "tensorboard")
        backend = compatibility.choose_backend(task, settings)
        make_torso = code["network"].target if "network" in code else None
        algorithm = build_algorithm(settings, task.observations, task.actions, make_torso)
        check_limits(settings, algorithm, backend)
        if make_torso:
            policy_graph(algorithm)  # an operation that cannot be stored is named now, not after training
        if settings.start_from and not resuming:
            compatibility.check_start(task, settings, kind)
        return cls(task, settings, preset, backend, algorithm, code, compatibility.open_held_out(task, settings, code))

    @classmethod
    def stored(cls, run: RunFolder, env: Any = None) -> "Plan":
        """A new run with a stored one's settings."""
        task = open_recorded(run, env)
        settings = run.settings.changed(env_args=task.arguments)
        return cls.checked(task, settings, run.info["preset"], _code_of(run, settings), ())

    @classmethod
    def resumed(cls, run: RunFolder, env: Any, changes: Mapping[str, Any], code: NamedCode | None = None) -> "Plan":
        """A stored run with some settings changed. Each change is applied or refused."""
        changes, objects = named_code.without_objects({canonical(name): value for name, value in changes.items()})
        old, onward = run.settings, f"Begin a new one, with --start-from {shell(run.path)}."
        for name in ("env_args", "eval_env_args"):
            if isinstance(changes.get(name), dict):
                changes[name] = getattr(old, name) | changes[name]
        new = old.changed(**changes)
        for name in (name for name in changes if getattr(new, name) != getattr(old, name)):
            has_moved = name == "network" and ":" in old.network and ":" in new.network
            if name in FIXED_FOR_A_RUN and not has_moved:
                raise BadInput(f"{name} cannot change within a run. {onward}")
            if reason := run.why_unused(name, new):
                raise BadInput(f"{reason}. Leave it out.")
        task = open_recorded(run, env, new)
        pinned = new.model_copy(update={"backend": run.info["backend"]}) if new.backend == "auto" else new
        if pinned.backend != run.info["backend"] or (pinned.backend == "compiled" and new.workers):
            raise BadInput(f"The back end is {run.info['backend']}, and cannot change within a run. {onward}")
        code = objects | _code_of(run, old, skip=changes.keys() - {"eval_env_args"}) if code is None else code
        plan = cls.checked(task, pinned, run.info["preset"], code, changes, resuming=True)
        return dataclasses.replace(plan, settings=plan.settings.model_copy(update={"backend": new.backend}))

    def changed(self, changes: Mapping[str, Any]) -> "Plan":
        """For a new run in the same environment."""
        changes, objects = named_code.without_objects(changes)
        settings, kept = self.settings.changed(**changes), {k: x for k, x in self.code.items() if k not in changes}
        return Plan.checked(Task.open(self.task.source, settings), settings, self.preset, kept | objects, changes)

    def why_unused(self, name: str) -> str | None:
        return self.algorithm.traits.why_unused(name, self.settings)

    @property
    def code_sha256(self) -> str:
        """The identity of the network's code, and of the evaluation environment."""
        identities = [self.code["network"].identity({})] if "network" in self.code else []
        identities += [self.held_out.identity] if self.held_out else []
        return hashlib.sha256("".join(each.sha256 for each in identities).encode()).hexdigest() if identities else ""

    def create(self, path: Path) -> RunFolder:
        info = {
            "trainer": "policygrad",
            "env": record_task(self.task, path, self.settings.env_args),
            "preset": self.preset,
            "backend": self.backend,
            "traits": self.algorithm.traits.to_data(),
            "action_size": self.task.actions.entries,
            "code_sha256": self.code_sha256,
        }
        return RunFolder.create(path, info | self.code_records(path), self.settings.model_dump(mode="json"))

    def code_records(self, path: Path) -> dict[str, Any]:
        records = named_code.record_code(self.code, self.settings, path)
        if self.held_out and "eval_env" not in records and self.task.source.address:
            records["eval_env_args"] = record_address(self.task.source.address, path, self.settings.eval_env_args)
        return {"code": records}


def _code_of(run: RunFolder, settings: Settings, skip: Collection[str] = ()) -> NamedCode:
    """A stored run's network and evaluation environment, once they and that one's arguments are found safe."""
    if settings.eval_env_args and "eval_env_args" not in skip:
        records = run.info.get("code", {})
        check_arguments(records.get("eval_env") or records.get("eval_env_args", {}), run.path, settings.eval_env_args)
    return named_code.recorded_code(run, settings, skip)


def _fitted_to(task: Task, resolved: Resolved) -> dict[str, Any]:
    """The defaults that follow from the task."""
    settings = resolved.settings
    kinds = {"continuous": task.actions.ranges, "pictures": task.observations.pictures, "gru": settings.memory == "gru"}
    fitted = resolved.defaults_for(*(kind for kind, applies in kinds.items() if applies))
    if algorithm_named(settings.algo).traits.whole_episodes:
        fitted["rollout_steps"] = min(task.limit or settings.rollout_steps, MAX_EPISODE_CAP)
    if task.num_envs:
        return fitted | {"num_envs": task.num_envs}
    if not task.copyable:
        return {"num_envs": 1, "rollout_steps": settings.batch_size} | fitted
    return fitted | ({"num_envs": settings.workers} if settings.workers > settings.num_envs else {})
