"""`policygrad measure`: from scores to a table, a recommended lambda, and what the data cannot tell."""

import math
from pathlib import Path
from typing import Any

from policygrad.diagnostics.measure import candidates as listed
from policygrad.diagnostics.measure.candidates import EstimatorSpec
from policygrad.diagnostics.measure.exact import exact_scores, true_values
from policygrad.diagnostics.measure.moments import MIN_EPISODES, Estimate, Score, half_width
from policygrad.diagnostics.measure.sampled import Scores, sample
from policygrad.diagnostics.measure.tabular import SampledTabular, Tabular
from policygrad.errors import BadInput
from policygrad.runs.checkpoints import read_policy
from policygrad.runs.folder import RunFolder

MAX_EPISODES = 10_000_000
NUM_ENVS, CONTINUING_CAP = 32, 1000


def measure_task(path: Path, episodes: int | None, seed: int, batch_episodes: float | None) -> dict[str, Any]:
    _check(episodes, batch_episodes)
    task, candidates, batch = Tabular.read(path), listed.candidates(), batch_episodes or 1
    if episodes:
        return summarise(sample(SampledTabular(task, episodes, seed), candidates), task.gamma, batch, means=True)
    scores, values = exact_scores(task, candidates, task.critic), true_values(task, task.gamma)
    with_true_critic = summarise(exact_scores(task, candidates, values), task.gamma, batch, means=True)
    return summarise(scores, task.gamma, batch, means=True) | {
        "expected_return": float(true_values(task, 1)[0]),
        "true_critic": values[:-1].tolist(),
        "true_critic_estimators": with_true_critic["estimators"],
        "gradient_of_undiscounted_return": scores.gammas[1].mean.tolist(),
        "gradient_of_discounted_return": scores.estimators[EstimatorSpec("discounted")].mean.tolist(),
    }


def measure_run(
    run: RunFolder,
    episodes: int | None = None,
    seed: int = 0,
    batch_episodes: float | None = None,
    step: int | None = None,
    env: Any = None,
    network: Any = None,
    algo: Any = None,
    trust_theory: bool = True,
) -> dict[str, Any]:
    from policygrad.algorithms.building import build_algorithm
    from policygrad.diagnostics.measure.frozen_policy import FrozenRun
    from policygrad.evaluation.stored import open_stored
    from policygrad.provenance.named_code import recorded_code
    from policygrad.provenance.source import Source
    from policygrad.to_policy.check_network_unchanged import check_same_network

    _check(episodes, batch_episodes)
    settings, saved = run.settings, read_policy(run.path, step=step)
    if not run.traits or not run.traits.on_policy:
        raise BadInput(
            f"{settings.algo} follows no policy gradient, so there is none to measure. Use a run of another algorithm."
        )
    own_lam = settings.lam if isinstance(settings.lam, float) and not run.why_unused("lam") else None
    code = {name: Source.of(given) for name, given in (("network", network), ("algo", algo)) if given}
    code |= recorded_code(run, settings, skip=["eval_env", "optimizer", *code])
    with open_stored(run, saved, env, NUM_ENVS) as (policy, task, envs, cap):
        algorithm = build_algorithm(
            settings, task.observations, task.actions, {name: x.target for name, x in code.items()}
        )
        check_same_network(policy, algorithm, settings)
        never_ends = cap != task.limit and not any(row["episodes"] for row in run.metrics())
        subject = FrozenRun(algorithm, policy, envs, settings, CONTINUING_CAP if never_ends else cap, episodes, seed)
        scores = sample(subject, listed.candidates(own_lam), trust_theory)
    own_batch = settings.num_envs if run.traits.whole_episodes else settings.batch_size / scores.mean_length
    return summarise(scores, settings.gamma, batch_episodes or own_batch) | {"step": saved[1]["steps"], "lam": own_lam}


def summarise(scores: Scores, gamma: float, batch: float, means: bool = False) -> dict[str, Any]:
    """`batch` is in episodes. The error is the squared bias plus the variance of a batch's mean."""
    errors = {candidate: _error(score, batch) for candidate, score in scores.estimators.items()}
    best = min((candidate for candidate in errors if candidate.estimator == "gae"), key=lambda c: errors[c].value)
    rows = [
        {"label": candidate.label, **candidate._asdict(), **_columns(score, batch, means)}
        | {"episodes_to_tell_apart": _episodes_to_tell_apart(errors[candidate], errors[best], scores.episodes)}
        for candidate, score in scores.estimators.items()
    ]
    variance, signal = scores.estimators[best].variance, scores.signal
    level = [_ratio(variance.value, signal.value), _ratio(variance.low, signal.high), _ratio(variance.high, signal.low)]
    return {
        "target": listed.TARGET,
        "exact": scores.episodes is None,
        "episodes": scores.episodes,
        "mean_episode_length": scores.mean_length,
        "batch_episodes": batch,
        "gamma": gamma,
        "estimators": rows,
        "recommended_lam": best.lam,
        "signal_equals_noise": {"episodes": level[0], "interval": level[1:], "steps": level[0] * scores.mean_length},
        "gamma_target": listed.GAMMA_TARGET,
        "gammas": [
            {"gamma": other, "horizon": _ratio(1, 1 - other), **_columns(score, batch, means)}
            for other, score in scores.gammas.items()
        ],
        "notes": _notes(scores, rows, best),
    }


def _columns(score: Score, batch: float, means: bool) -> dict[str, Any]:
    estimates = dict(zip(("bias_squared", "variance", "cosine"), score[:3])) | {"error": _error(score, batch)}
    return {
        **{name: float(estimate.value) for name, estimate in estimates.items()},
        **{f"{name}_interval": [float(estimate.low), float(estimate.high)] for name, estimate in estimates.items()},
        **({"mean": score.mean.tolist()} if means else {}),
    }


def _error(score: Score, batch: float) -> Estimate:
    bias, variance = score.bias_squared, score.variance
    replicates = None if variance.replicates is None else bias.replicates + variance.replicates / batch
    value = max(bias.value, 0) + variance.value / batch
    return Estimate(value, bias.low + variance.low / batch, bias.high + variance.high / batch, replicates)


def _episodes_to_tell_apart(error: Estimate, best: Estimate, episodes: int | None) -> int | None:
    """None if these episodes already tell the two errors apart, or if the two are one estimator."""
    gap = abs(error.value - best.value)
    if error.replicates is None or episodes is None or gap <= 1e-5 * best.value:
        return None
    doubt = half_width(error.replicates - best.replicates)
    return None if gap > doubt else int(float(f"{2 * episodes * (doubt / gap) ** 2:.2g}"))  # twice, for 80% power


def _notes(scores: Scores, rows: list[dict[str, Any]], best: EstimatorSpec) -> list[str]:
    notes = []
    if close := [f"{row['label']} ({n:,})" for row in rows if (n := row["episodes_to_tell_apart"])]:
        notes.append(
            f"{scores.episodes:,} episodes cannot tell {best.label} from these, though about as many as in brackets "
            f"would: {', '.join(close)}."
        )
    if scores.signal.low <= 0:
        notes.append(
            "The target cannot be told from zero, as for a policy that has converged, so cosines are unknown. "
            "Measure an earlier checkpoint (--step), or more episodes."
        )
    if not any(score.variance.value for score in scores.gammas.values()):
        notes.append("Every episode earned the same, so gamma costs nothing here. Try an earlier checkpoint (--step).")
    if scores.truncated_share:
        notes.append(
            f"{scores.truncated_share:.0%} of the episodes ended at a time limit. There the target, and even "
            "lambda 1, lean on the critic."
        )
    return notes


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > 0 else math.inf


def _check(episodes: int | None, batch_episodes: float | None) -> None:
    if episodes is not None and not MIN_EPISODES <= episodes <= MAX_EPISODES:
        raise BadInput(f"episodes must be from {MIN_EPISODES} to {MAX_EPISODES:,}. Try 1000.")
    if batch_episodes is not None and not batch_episodes > 0:
        raise BadInput("batch_episodes must be above 0. Try 10.")
