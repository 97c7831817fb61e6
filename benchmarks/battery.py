"""A project from data to a proven policy: a battery against the timer that runs it today."""

import importlib
from pathlib import Path

import numpy as np

import policygrad
from benchmarks.common import ROOT, WORK, Batch, publish, table
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.training.scoring.best_policy import FIRST_SEED

CASE = f"{ROOT}/tests/cases/battery.py"
RULE, STEPS, SEEDS, PRICE_FILES, EARLY = f"{CASE}:by_the_clock", 150_000, range(5), range(6), 10_000
# The training split of this many days has ten.
FEW_DAYS = 13


def prices(days: int, seed: int) -> str:
    file = WORK / "battery" / f"prices-{days}-{seed}.csv"
    file.parent.mkdir(parents=True, exist_ok=True)
    importlib.import_module("tests.cases.battery").write_prices(file, days, seed)
    return str(file)


def settings(days: int = 300, file: int = 0) -> dict[str, object]:
    return {
        "steps": STEPS,
        "env_args": {"prices": prices(days, file)},
        "eval_env_args": {"prices": prices(300, file), "split": "test"},
    }


def shares_of_the_rule(run: RunFolder) -> list[float]:
    """Each held-out evaluation's profit, over the rule's on the same episodes. The first is by step `EARLY`."""
    rows = [row for row in run.metrics() if "eval_return" in row]
    assert rows[0]["steps"] <= EARLY
    rule = policygrad.evaluate(run.path, seed=FIRST_SEED, env_args={"split": "test"}, controller=RULE)["controller"]
    return [row["eval_return"] / rule for row in rows]


def scores(name: str, group: Group) -> list[str]:
    closing = [run.summary["held_out"] for run in group.runs]
    best, ahead = [each["best_greedy"] for each in closing], sum(each["best_interval"][0] > 0 for each in closing)
    spread = f"{np.mean(best):.1f} ({min(best):.1f} to {max(best):.1f})"
    return [name, spread, f"{closing[0]['controller']:.1f}", f"{ahead} of {len(closing)}"]


def found(finding: str, paths: list[Path]) -> str:
    count = sum(finding in [problem.id for problem in policygrad.diagnose(path).problems] for path in paths)
    return f"{count} of {len(paths)}"


def main() -> None:
    batch, env, rival = Batch(WORK / "battery"), f"{CASE}:Battery", {"controller": RULE}
    plain = batch.add(env, settings() | rival, SEEDS)
    imitating = batch.add(env, settings() | rival | {"imitate": RULE, "eval_every": 5000}, SEEDS)
    paid = batch.add(f"{CASE}:PaidToCycle", settings(), SEEDS[:2])
    few, many = ([batch.add(env, settings(days, file), [file]) for file in PRICE_FILES] for days in (FEW_DAYS, 300))
    batch.train()

    header = "run", "profit of the best policy", "of the rule", "seeds whose interval lies above the rule"
    text = table(header, [scores("defaults", plain), scores("`--imitate`", imitating)])
    shares = [shares_of_the_rule(run) for run in imitating.runs]
    first, later = min(each[0] for each in shares), min(min(each[1:]) for each in shares)
    text += (
        f"\nWith `--imitate`, every seed had at least {first:.0%} of the rule's profit by step {EARLY:,}, and no later "
        f"evaluation fell below {later:.0%}.\n\n"
    )
    trials = [
        ("a bonus for cycling the battery", "reward_misleads", [paid]),
        ("ten days of prices, from six files", "overfitting", few),
        ("300 days, from six files", "overfitting", [*many, plain, imitating]),
    ]
    rows = [
        [name, f"`{finding}`", found(finding, [run.path for group in groups for run in group.runs])]
        for name, finding, groups in trials
    ]
    publish("project.md", "battery", text + table(["trained on", "the doctor's problem", "runs that got it"], rows))
