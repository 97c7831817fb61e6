"""From a request to a checked plan, before any work is done or any folder made."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from policygrad.algorithms import Algorithm
from policygrad.algorithms.building import algorithm_class, build_algorithm, own_settings, traits_of
from policygrad.envs.records import is_recorded, open_recorded, record_task
from policygrad.envs.task import Task
from policygrad.errors import BadInput, import_extra, log, shell
from policygrad.inference.policy import Policy
from policygrad.provenance import named_code
from policygrad.provenance.named_code import NamedCode
from policygrad.provenance.source import Source
from policygrad.provenance.trust import check_arguments, record_address
from policygrad.runs.folder import RunFolder, is_run
from policygrad.runs.policies import POLICY_SHAPE
from policygrad.settings import Decision, Settings, canonical, read_config, resolve, with_rates_as_given
from policygrad.to_policy.check_against_jax import check_new_network
from policygrad.training.planning import compatibility, decisions, task_defaults
from policygrad.training.planning.limits import check_limits
from policygrad.training.starting import first_agent

FIXED_FOR_A_RUN = (
    *(*POLICY_SHAPE, "algo", "seed", "num_envs", "initial_spread", "replay_size", "hindsight"),
    *("optimizer", "start_from", "imitate", "imitate_steps"),
)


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
    earlier: Policy | None = None
    """The policy that a new run starts from."""
    chosen: frozenset[str] = frozenset()
    """The settings that the user set."""
    fitted: Sequence[Decision] = ()
    """Those that were set for them."""

    @classmethod
    def new(cls, env: Any, flags: Mapping[str, Any], config: Path | None = None, preset: str | None = None) -> "Plan":
        source = Source.of(env)
        is_own_algorithm = isinstance(flags.get("algo"), type) or named_code.names_code("algo", flags.get("algo"))
        flags = {
            canonical(name, is_own_algorithm): Path(x) if isinstance(x, os.PathLike) else x for name, x in flags.items()
        }
        flags, earlier = first_agent.without_policy(flags)
        flags, code = named_code.without_objects(flags)
        stored = RunFolder(config.parent) if config and is_run(config.parent) else None
        own_run = stored if stored and stored.is_ours and config and config.name == "settings.json" else None
        amended = _amendments(own_run, flags) if own_run else {}

        def class_of(algo: str) -> type[Algorithm]:
            if stored and "algo" not in flags:  # it may be a stranger's
                code.update(named_code.recorded_code(stored, Settings(algo=algo)))
            code.update(named_code.chosen_code(Settings(algo=algo), code))
            return _class_of(algo, code)

        env_id = source.name if source.spec else None
        resolved = resolve(amended | flags, config, preset, env_id, family_of=lambda algo: class_of(algo).family)
        settings, kind = resolved.settings, _class_of(resolved.settings.algo, code)
        for name in flags:
            reason = traits_of(kind).why_unused(name, settings)
            if reason and getattr(settings, name) != getattr(resolved.unchosen, name):
                log.warning(f"{reason}.")
        if stored:  # it may be a stranger's
            code |= _code_of(stored, settings, skip=[*flags, "algo"])
        if own_run and not is_recorded(own_run, source):
            settings = settings.changed(env_args=flags.get("env_args", {}))
        inherited: dict[str, Any] = {}
        if settings.start_from:
            if earlier is None:
                earlier = first_agent.find_policy(settings.start_from)
                settings = settings.changed(start_from=Path(settings.start_from).expanduser().resolve())
            inherited, network = _inherited(earlier, resolved.chosen)
            settings, code = settings.changed(**inherited), code | network
        task = Task.open(source, settings)
        settings, fitted = task_defaults.completed(task, kind, resolved, settings, inherited)
        fitted += decisions.inherited(inherited, resolved.settings, settings)
        if resolved.preset == source.name != preset:
            fitted.insert(0, Decision("preset", resolved.preset, "that is the environment's id"))
        plan = cls.checked(task, settings, resolved.preset, code, resolved.chosen, earlier, fitted)
        compatibility.check_no_normalizing_wrapper(task, plan.held_out)
        if own_run:  # which list every setting, chosen or not
            return dataclasses.replace(plan, chosen=frozenset([*own_run.info["chosen"], *flags]))
        return plan

    @classmethod
    def checked(
        cls,
        task: Task,
        settings: Settings,
        preset: str,
        code: NamedCode,
        chosen: Collection[str],
        earlier: Policy | None = None,
        fitted: Sequence[Decision] = (),
    ) -> "Plan":
        """`chosen` has the settings that the user set. Code that they name is imported, unless it is in `code`."""
        code = named_code.chosen_code(settings, code)
        kind = _class_of(settings.algo, code)
        settings = settings.changed(algo_args=own_settings(kind, settings))
        settings, last_fits = decisions.fitted_to_batch(task, traits_of(kind), settings, chosen)
        if conflict := kind.validate(settings) or compatibility.validate(kind, task, settings):
            raise BadInput(f"{conflict}.")
        if settings.tensorboard:
            import_extra("tensorboardX", "tensorboard")
        backend = compatibility.choose_backend(task, settings)
        algorithm = build_algorithm(
            settings, task.observations, task.actions, {name: x.target for name, x in code.items()}
        )
        check_limits(settings, algorithm, backend)
        if "network" in code:
            check_new_network(algorithm)
        if earlier:
            compatibility.check_start(task, settings, algorithm, earlier)
        held_out = compatibility.open_held_out(task, settings, code)
        fitted = [*fitted, *last_fits]
        return cls(task, settings, preset, backend, algorithm, code, held_out, earlier, frozenset(chosen), fitted)

    @classmethod
    def stored(cls, run: RunFolder, env: Any = None) -> "Plan":
        """A new run with a stored one's settings."""
        task = open_recorded(run, env)
        settings = run.settings.changed(env_args=task.arguments)
        earlier = first_agent.kept_policy(run.path, settings)
        code, fitted = _code_of(run, settings), decisions.recorded(run)
        return cls.checked(task, settings, run.info["preset"], code, run.info["chosen"], earlier, fitted)

    @classmethod
    def resumed(cls, run: RunFolder, env: Any, changes: Mapping[str, Any], code: NamedCode | None = None) -> "Plan":
        """A stored run with some settings changed. Each change is applied or refused."""
        changes, objects = named_code.without_objects({canonical(name): value for name, value in changes.items()})
        old, onward = run.settings, f"Begin a new one, with --start-from {shell(run.path)}."
        arguments = old.changed(env_args=changes.pop("env_args", {})).env_args
        for name in ("eval_env_args", "algo_args"):
            if isinstance(changes.get(name), dict):
                changes[name] = getattr(old, name) | changes[name]
        new = old.changed(**changes)
        if "endless_lr_factor" not in run.info["chosen"]:
            new = old.changed(**with_rates_as_given(changes))
        for name in (name for name in changes if getattr(new, name) != getattr(old, name)):
            if name in FIXED_FOR_A_RUN and not _has_moved(name, getattr(old, name), getattr(new, name)):
                raise BadInput(f"{name} cannot change within a run. {onward}")
            if reason := run.why_unused(name, new):
                raise BadInput(f"{reason}. Leave it out.")
        task = open_recorded(run, env, new, arguments)
        if task.arguments != old.env_args and (env is None or is_recorded(run, task.source)):
            raise BadInput(f"env_args cannot change within a run. {onward}")
        new = new.changed(env_args=task.arguments)
        pinned = new.model_copy(update={"backend": run.info["backend"]}) if new.backend == "auto" else new
        if pinned.backend != run.info["backend"] or (pinned.backend == "compiled" and new.worker_count):
            raise BadInput(f"The back end is {run.info['backend']}, and cannot change within a run. {onward}")
        # A trial's planner has checked what it gives. Anything else that the folder names may be a stranger's.
        vouched = changes.keys() - {"eval_env_args"} if code is None else {*code, "eval_env_args"}
        code = _code_of(run, old, skip=vouched) | objects | (code or {})
        plan = cls.checked(task, pinned, run.info["preset"], code, changes)
        return dataclasses.replace(
            plan,
            settings=plan.settings.model_copy(update={"backend": new.backend}),
            chosen=plan.chosen | set(run.info["chosen"]),
            fitted=[*(each for each in decisions.recorded(run) if each.setting not in changes), *plan.fitted],
        )

    def changed(self, changes: Mapping[str, Any]) -> "Plan":
        """For a new run in the same environment. Defaults follow the changes, as they would in `train`."""
        changes, earlier = first_agent.without_policy(changes)
        changes, objects = named_code.without_objects(changes)
        settings = self.settings.changed(**changes)
        kept_args = self.settings.algo_args if settings.algo == self.settings.algo else {}
        settings = settings.changed(algo_args=kept_args | (settings.algo_args if "algo_args" in changes else {}))
        code = named_code.chosen_code(settings, {k: x for k, x in self.code.items() if k not in changes} | objects)
        if settings.start_from and not earlier:
            earlier = first_agent.find_policy(settings.start_from) if "start_from" in changes else self.earlier
        task = Task.open(self.task.source, settings)
        before, after = (self.task, type(self.algorithm)), (task, _class_of(settings.algo, code))
        moved, fitted = task_defaults.following(changes, self.settings, self.chosen, self.preset, before, after)
        fixed = {*changes, "algo_args", *(POLICY_SHAPE if earlier else ())}
        settings = settings.changed(**{name: x for name, x in moved.items() if name not in fixed})
        plan = Plan.checked(task, settings, self.preset, code, changes, earlier, fitted)
        return dataclasses.replace(plan, chosen=self.chosen | plan.chosen)

    def why_unused(self, name: str) -> str | None:
        return traits_of(type(self.algorithm)).why_unused(name, self.settings)

    @property
    def uses_hindsight(self) -> bool:
        return self.settings.hindsight and not self.why_unused("hindsight")

    @property
    def code_sha256(self) -> str:
        """The identity of the code that the settings name, and of the evaluation environment."""
        identities = [
            self.code[name].identity() for name in named_code.SETTINGS if name in self.code.keys() - {"eval_env"}
        ]
        identities += [self.held_out.identity] if self.held_out else []
        return hashlib.sha256("".join(each.sha256 for each in identities).encode()).hexdigest() if identities else ""

    def create(self, path: Path) -> RunFolder:
        info = {
            "trainer": "policygrad",
            "env": record_task(self.task, path, self.settings.env_args),
            "preset": self.preset,
            "backend": self.backend,
            "traits": traits_of(type(self.algorithm)).to_data(),
            "action_size": self.task.actions.entries,
            "has_goals": self.task.has_goals,
            "code_sha256": self.code_sha256,
        }
        run = RunFolder.create(path, info | self.records(path), self.settings.model_dump(mode="json"))
        if self.earlier:
            first_agent.keep_policy(self.earlier, run.path)
        return run

    @property
    def decided(self) -> list[Decision]:
        """Each choice that was made for the user before training."""
        return decisions.before_training(self.task, self.settings, self.backend, self.fitted)

    def records(self, path: Path) -> dict[str, Any]:
        """The part of `run.json` that resuming may change."""
        records = named_code.record_code(self.code, self.settings, path)
        if self.held_out and "eval_env" not in records and self.task.source.address:
            records["eval_env_args"] = record_address(self.task.source.address, path, self.settings.eval_env_args)
        return {"code": records, "chosen": sorted(self.chosen), "decided": [each._asdict() for each in self.decided]}


def _class_of(algo: str, code: NamedCode) -> type[Algorithm]:
    return algorithm_class(algo, {"algo": code["algo"].target} if "algo" in code else {})


def _has_moved(setting: str, old: Any, new: Any) -> bool:
    """Whether the user names code in a new place. A network is compared by its results later, and may be renamed."""
    if setting not in named_code.SETTINGS or not all(named_code.names_code(setting, each) for each in (old, new)):
        return False
    return setting in ("network", "imitate") or old.rpartition(":")[2] == new.rpartition(":")[2]


def _amendments(run: RunFolder, flags: Mapping[str, Any]) -> dict[str, Any]:
    """What differs from the file when a run's own settings are the config."""
    written, meant = read_config(run.path / "settings.json"), run.recorded_settings
    migrated = {name: meant[name] for name in written.keys() & meant.keys() if meant[name] != written[name]}
    return migrated | ({} if "endless_lr_factor" in run.info["chosen"] else with_rates_as_given(flags))


def _code_of(run: RunFolder, settings: Settings, skip: Collection[str] = ()) -> NamedCode:
    """The code that a stored run's settings name, once it and the evaluation environment's arguments are found safe."""
    if settings.eval_env_args and "eval_env_args" not in skip:
        records = run.info.get("code", {})
        check_arguments(records.get("eval_env") or records.get("eval_env_args", {}), run.path, settings.eval_env_args)
    return named_code.recorded_code(run, settings, skip) | named_code.recorded_controllers(run, settings, skip)


def _inherited(earlier: Policy, chosen: Collection[str]) -> tuple[dict[str, Any], NamedCode]:
    """The settings that a run takes from the policy that it starts with, and the code of any network among them."""
    if not earlier.made_with.keys() >= {*POLICY_SHAPE, "algo"}:
        raise BadInput("The policy to start from does not say how it was made. Give its run's folder instead.")
    inherited = {name: earlier.made_with[name] for name in POLICY_SHAPE if name not in chosen}
    if ":" not in inherited.get("network", ""):
        return inherited, {}
    if not (earlier.run and is_run(earlier.run)):  # only a run's record can vouch for code
        raise BadInput(f"This policy's network is {inherited['network']}. Give it again, as --network FILE.py:name.")
    run = RunFolder(earlier.run)
    return inherited | {"network": run.settings.network}, named_code.recorded_code(
        run, run.settings, ["eval_env", "algo", "optimizer"]
    )
