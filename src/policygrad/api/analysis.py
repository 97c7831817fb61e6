"""`measure`, `doctor` and `report`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from policygrad.diagnostics.doctor import diagnosis as diagnosing
from policygrad.diagnostics.doctor.diagnosis import Diagnosis
from policygrad.errors import BadInput, log
from policygrad.runs.files import strict_json, write_atomically
from policygrad.runs.folder import RunFolder
from policygrad.runs.groups import Group
from policygrad.runs.outputs import check_output, check_replaceable


def measure(
    subject: Path | str,
    episodes: int | None = None,
    *,
    seed: int = 0,
    step: int | None = None,
    batch_episodes: float | None = None,
    plot: Path | str | None = None,
    env: Any = None,
    network: Any = None,
    algo: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """The bias and variance of each estimator, on a run or on a tabular task's file.

    A run keeps the result as `measure.json`, and the plot as `measure.png` unless `plot` names another file.
    `force` lets the plot replace a file that policygrad did not write.
    """
    from policygrad.diagnostics.measure.measure import measure_run, measure_task

    path, image = Path(subject), check_output(plot, ".png", force=force) if plot else None
    if seed < 0:
        raise BadInput(f"seed cannot be {seed}. Try 0.")
    if path.is_file() or (path.suffix == ".json" and not path.exists()):
        if step is not None or env is not None:
            raise BadInput("step and env belong to a run, and a tabular task has neither. Leave them out.")
        result = measure_task(path, episodes, seed, batch_episodes)
    else:
        run = RunFolder(path)
        path, image = run.path, image or check_output(run.path / "measure.png", ".png", force=force)
        check_replaceable(path / "measure.json", "Move it.")
        result = measure_run(run, episodes, seed, batch_episodes, step, env, network, algo)
        write_atomically(path / "measure.json", strict_json(result).encode())
    if image:
        from policygrad.report import bias_variance, plots

        write_atomically(image, plots.render(bias_variance.panels(result), size=(5, 4.4)))
    return result | {"plot": image}


def diagnose(run: Path | str) -> Diagnosis:
    """What is wrong with a run or a folder of seeds. This reads the folder, and nothing else."""
    return diagnosing.diagnose(Group.open(run))


def verify(
    run: Path | str,
    seeds: int | None = None,
    *,
    env: Any = None,
    diagnosis: Diagnosis | None = None,
    announce: Callable[[str], None] = log.warning,
    **executor: Any,
) -> list[dict[str, Any]]:
    """Try the doctor's leading cures, one change each, and go on from the best while a problem remains.

    Each result is a comparison with the original, with the finding's `id`. `diagnosis` is the run's, if you have it.
    """
    from policygrad.api.experiments import executing
    from policygrad.experiments.changes import Experiment
    from policygrad.experiments.verify import leading_cures, try_cures

    if not (findings := leading_cures((diagnosis or diagnose(run)).findings)):
        announce("No finding has a setting to try.")
        return []
    experiment = Experiment(run, seeds, env)
    with executing(**executor) as runner:
        return try_cures(experiment, findings, runner, announce)


def write_report(*runs: Path | str, out: Path | str = "report.html", force: bool = False) -> Path:
    """One HTML file about runs or folders of seeds, which works offline. `force` lets it replace any file."""
    from policygrad.report.page import render_page

    path = check_output(out, ".html", ".htm", force=force)
    write_atomically(path, render_page(runs).encode(errors="replace"))
    return path
