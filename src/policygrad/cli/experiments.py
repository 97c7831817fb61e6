"""`compare`, `try`, `sweep`, `journal` and `lesson`."""

from pathlib import Path
from typing import Any

import click

import policygrad
from policygrad.cli import options, text
from policygrad.errors import BadInput, shell
from policygrad.experiments.compare import MEASURES, in_words
from policygrad.runs import journal as journals
from policygrad.runs.files import write_atomically
from policygrad.runs.folder import RUNS
from policygrad.runs.outputs import check_output
from policygrad.settings import canonical
from policygrad.settings.literals import literal


@click.command()
@click.argument("a")
@click.argument("b")
@options.prints(text.comparison)
def compare(a: str, b: str) -> dict[str, Any]:
    """Say which of two groups of seeds is better. The answer may be that these seeds cannot tell."""
    return policygrad.compare(a, b)


def _tried(result: dict[str, Any]) -> str:
    blocks = [text.comparison(arm, ("the original", "the change")) for arm in result["arms"]]
    onward = shell("policygrad", "report", result["a"], *(arm["b"] for arm in result["arms"]))
    return "\n\n".join([*blocks, f"Written to the journal. Next: {onward}"])


@click.command("try")
@click.argument("run")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="The change. Several also run one by one.")
@click.option("--why", default="no reason given", help="The reason, for the journal.")
@click.option("--seeds", type=int, help="Seeds a side. 5 by default, or as many as RUN has.")
@click.option("--out", metavar="DIR", help="Where the new runs go. RUN-tries by default.")
@options.env
@options.executor
@options.prints(_tried)
def try_change(changes: tuple[str, ...], **named: Any) -> dict[str, Any]:
    """Rerun RUN with one change, and compare. This takes several seeds, and writes the journal."""
    return policygrad.try_change(changes=options.pairs(changes, "--set"), **named)


def _swept(result: dict[str, Any]) -> str:
    from policygrad.experiments.trials import label

    rows = [
        [label(cell["change"]), cell["mean"], cell["area"], len(cell["scores"]), len(cell["troubles"])]
        for cell in result["cells"]
    ]
    score = "final return" if result["measure"] in MEASURES else result["measure"]
    lines = [text.table(["settings", score, "area", "finished", "failed"], rows)]
    lines += [trouble for cell in [*result["cells"], result["fresh"]] for trouble in cell["troubles"]]
    lines.append(
        f"\nBest: {label(result['winner'])}, which scores {text.number(result['fresh']['mean'])} on fresh seeds."
    )
    if duel := result["confirmation"]:
        words = in_words(duel, ("the runner-up", "the winner"))
        lines.append(f"{'Confirmed' if result['confirmed'] else 'Not confirmed'} against the runner-up: {words}.")
    return "\n".join([*lines, f"Saved in {result['folder']}"])


def _values(name: str, typed: str) -> list[Any]:
    """A setting reads its own text. An environment's argument is read as `--env-arg` reads it."""
    values = options.alternatives(typed)
    try:
        canonical(name)
    except BadInput:
        return list(map(literal, values))
    return values


@click.command()
@click.argument("env", required=False)
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=V1,V2",
    help="The values of a setting or an argument. For hidden, write 64x64,256.",
)
@click.option("--seeds", type=int, default=3, help="Seeds per combination. 3 by default.")
@click.option("--out", metavar="DIR", help="The sweep's folder. One under runs/ by default.")
@options.config
@options.preset
@options.executor
@options.settings
@options.prints(_swept)
def sweep(env: str | None, vary: tuple[str, ...], settings: dict[str, Any], **named: Any) -> dict[str, Any]:
    """Train a grid of settings times seeds. The same command again finishes what is left."""
    grid = {name: _values(name, values) for name, values in options.pairs(vary, "--vary").items()}
    return policygrad.sweep(env, grid, **named, **settings)


@click.command()
@click.argument("run", required=False)
@click.option("--markdown", is_flag=True, help="Print it as Markdown.")
@click.option("--out", metavar="FILE.md", help="Write it as Markdown.")
@options.force
@options.prints(lambda result: result["text"])
def journal(run: str | None, markdown: bool, out: str | None, force: bool) -> dict[str, Any]:
    """Print the record of what was tried from this folder, or on RUN."""
    if run and not Path(run).is_dir():
        raise BadInput(f"There is no folder {run}. Check the path.")
    entries = journals.read([Path(run) if run else RUNS])
    plain = ["\n".join([e.time, *(f"  {name}: {line}" for name, line in e.lines.items())]) for e in entries]
    shown = (
        journals.to_markdown(entries) if markdown else "\n\n".join(plain) or "No entries. policygrad try writes them."
    )
    if out:
        write_atomically(check_output(out, ".md", force=force), journals.to_markdown(entries).encode(errors="replace"))
    return {"entries": [entry._asdict() for entry in entries], "text": f"Wrote {out}" if out else shown}


def _taught(result: dict[str, Any]) -> str:
    if "lessons" in result:
        return text.table(["lesson", "claim"], result["lessons"].items())
    return (
        f"Claim: {result['claim']}\n\n{text.table(result['table'][0], result['table'][1:])}\n\n"
        f"Verdict: {result['verdict']}\nPlot: {result['plot']}"
    )


@click.command()
@click.argument("name", required=False)
@click.option("--seeds", type=int, help="Seeds per setting. The lesson's own choice by default.")
@click.option("--out", metavar="DIR", help="The lesson's folder. runs/lesson-NAME by default.")
@options.executor
@options.prints(_taught)
def lesson(name: str | None, **named: Any) -> dict[str, Any]:
    """Reproduce a classic claim, with a plot and a verdict. Without NAME, list the lessons."""
    from policygrad.experiments.lessons import claims

    return policygrad.run_lesson(name, **named) if name else {"lessons": claims()}


COMMANDS = [compare, try_change, sweep, journal, lesson]
