"""The quick audit that comes before training, and its record in the run folder."""

import contextlib
import hashlib
from collections.abc import Iterable
from typing import Any

from policygrad.audits.run import Auditor, not_made, quick_audit
from policygrad.audits.subject import Subject
from policygrad.envs.task import Task
from policygrad.errors import describe, log
from policygrad.processes import Child
from policygrad.runs.audit import read_audit, write_audit
from policygrad.runs.folder import RunFolder
from policygrad.training.plan import Plan

# The audit keeps to its own budget. This is for an import or a constructor that never returns.
PATIENCE_SECONDS = 30
Record = dict[str, Any]
_known: dict[str, Record] = {}


def audit_runs(plan: Plan, runs: Iterable[RunFolder]) -> None:
    """Give each run the audit of its environment. No copy may be open, as a simulator may allow only one."""
    task = plan.task
    facts = task.name, task.identity.sha256, task.arguments, task.limit
    key, shown = hashlib.sha256(repr(facts).encode()).hexdigest(), False
    for run in runs:
        if read_audit(run).get("env_sha256") == key:
            continue
        if not (plan.settings.audit or _is_stock(task)):
            write_audit(run, None)
            continue
        if key not in _known:
            _known[key] = _audit(task) | {"env_sha256": key}
        write_audit(run, _known[key])
        if not shown:
            shown = True
            _show(_known[key], has_memory=plan.settings.memory != "none")


def _is_stock(task: Task) -> bool:
    return task.compiles and not task.is_jax


def _audit(task: Task) -> Record:
    try:
        subject = Subject.of(task)
    except Exception:
        return not_made(task.name, "it is a vector environment with no single one to try").as_dict()
    if _is_stock(task):
        return not_made(task.name, "it is one of Gymnasium's own, unchanged").as_dict() | {"stock": True}
    if subject.pure or not subject.copyable:
        return quick_audit(subject).as_dict()
    # In this process the experiments would change a class's counter or a module's cache, and with it the run.
    try:
        with contextlib.closing(Child(Auditor)) as child:
            child.send("audit", subject)
            return dict(child.receive(PATIENCE_SECONDS))
    except Exception as error:
        return not_made(task.name, f"it did not run in another process ({describe(error)})").as_dict()


def _show(record: Record, has_memory: bool) -> None:
    for finding in record["findings"]:
        if finding["severity"] == "problem" and not (has_memory and finding["id"] == "hidden_state"):
            log.warning(
                f"audit: {finding['title']} ({finding['id']}). {finding['evidence']} {finding['fix']} Training goes on."
            )
