"""The quick audit that comes before training, and its record in the run folder."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable
from typing import Any

from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.player import Hang
from policygrad.diagnostics.audit.run import QUICK_STEPS, Auditor, not_made, quick_audit
from policygrad.envs.records import reads_of
from policygrad.envs.task import Task
from policygrad.errors import describe, log
from policygrad.processes import Child
from policygrad.runs.audit import read_audit, write_audit
from policygrad.runs.folder import RunFolder
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring import step_budget

Record = dict[str, Any]
_known: dict[tuple[str, int], Record] = {}


def audit_runs(plan: Plan, runs: Iterable[RunFolder], steps_before: int = 0) -> None:
    """Give each run the audit of its environment. No copy may be open, as a simulator may allow only one."""
    task, steps = plan.task, step_budget.for_audit(plan.settings.steps - steps_before)
    data = sorted(filter(None, reads_of(task).entries.values()))
    facts = task.name, task.identity.sha256, task.arguments, task.limit, data
    key, shown = hashlib.sha256(repr(facts).encode()).hexdigest(), False
    for run in runs:
        if read_audit(run).get("env_sha256") == key:
            continue
        if not (plan.settings.audit or is_stock(task)):
            write_audit(run, None)
            continue
        if (key, steps) not in _known:
            _known[key, steps] = _audit(plan, steps) | {"env_sha256": key, "brief": 2 * steps < QUICK_STEPS}
        record = _known[key, steps]
        # Of the runs that share an audit, the first counts its steps.
        env_steps = audit_steps(run) + record.pop("env_steps", 0)
        write_audit(run, record | {"env_steps": env_steps})
        if not shown:
            shown = True
            _show(record, has_memory=plan.settings.memory != "none")


def audit_steps(run: RunFolder) -> int:
    return int(read_audit(run).get("env_steps", 0))


def is_stock(task: Task) -> bool:
    """One of Gymnasium's own, unchanged, which needs no audit."""
    return task.compiles and not task.is_jax


def _audit(plan: Plan, steps: int) -> Record:
    task = plan.task
    try:
        subject = dataclasses.replace(EnvFactory.of(task), timeout=plan.settings.worker_timeout)
    except Exception:
        return not_made(task.name, "it is a vector environment with no single one to try").as_dict()
    if is_stock(task):
        return not_made(task.name, "it is one of Gymnasium's own, unchanged").as_dict() | {"stock": True}
    if not subject.copyable:
        return not_made(task.name, "it cannot be copied, and experiments on it could change the run").as_dict()
    if steps <= 0:
        return not_made(task.name, "the run is too short").as_dict()
    if subject.pure:
        return quick_audit(subject, steps)
    # In this process the experiments would change a class's counter or a module's cache, and with it the run.
    try:
        with contextlib.closing(Child(Auditor)) as child:
            child.send("audit", subject, steps)
            return dict(child.receive())
    except Hang:
        raise
    except Exception as error:
        return not_made(task.name, f"it did not run in another process ({describe(error)})").as_dict()


def _show(record: Record, has_memory: bool) -> None:
    for finding in record["findings"]:
        if finding["severity"] == "problem" and not (has_memory and finding["id"] == "hidden_state"):
            log.warning(
                f"audit: {finding['title']} ({finding['id']}). {finding['evidence']} {finding['fix']} Training goes on."
            )
