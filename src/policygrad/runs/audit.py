"""What the audit found before a run trained, as `audit.json` in its folder."""

from typing import Any

from policygrad.runs.files import Damaged, delete, read_json, write_json
from policygrad.runs.folder import RunFolder

FINDING_KEYS = ("id", "severity", "title", "evidence", "fix")


def read_audit(run: RunFolder) -> dict[str, Any]:
    """Empty if there was none. A damaged one counts as none, since the run is whole without it."""
    file = run.path / "audit.json"
    try:
        audit = read_json(file) if file.exists() else {}
        findings = [{key: str(finding[key]) for key in FINDING_KEYS} for finding in audit["findings"]]
        return audit | {"findings": findings, "checked": list(audit["checked"]), "unchecked": dict(audit["unchecked"])}
    except (Damaged, KeyError, TypeError, ValueError):
        return {}


def write_audit(run: RunFolder, audit: dict[str, Any] | None) -> None:
    if audit is None:
        delete(run.path / "audit.json")
    else:
        write_json(run.path / "audit.json", audit)
