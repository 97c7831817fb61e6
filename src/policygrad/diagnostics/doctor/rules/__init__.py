"""Every rule, root causes first. A function's name is the finding's id, and its docstring is the title."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.rules import (
    critic,
    exploration,
    outcomes,
    q_critics,
    replay,
    scales,
    step_size,
    task,
)
from policygrad.diagnostics.doctor.run_stats import Family, RunStats

ON_POLICY, Q_CRITICS = Family.POLICY_GRADIENT, Family.Q_CRITICS
REPLAY, ANY = ~ON_POLICY, ~Family(0)


class Phase(enum.IntEnum):
    """From when in a run a rule's evidence can be trusted."""

    EARLY = enum.auto()
    SETTLED = enum.auto()
    """A sound run may look the same until its critic has settled."""
    FINISHED = enum.auto()


class Rule(NamedTuple):
    judge: Callable[[RunStats], Symptom | None]
    families: Family = ANY
    phase: Phase = Phase.FINISHED

    @property
    def id(self) -> str:
        return self.judge.__name__


RULES = (
    Rule(task.incomplete_reset),
    Rule(task.same_episode),
    Rule(task.quitting_pays),
    Rule(task.reward_misleads),
    Rule(replay.no_hindsight),
    Rule(replay.long_warmup, Q_CRITICS, Phase.EARLY),
    Rule(replay.too_few_gradient_steps, REPLAY, Phase.EARLY),
    Rule(step_size.actor_starved, ~Q_CRITICS, Phase.EARLY),
    Rule(scales.observation_scale, ANY, Phase.EARLY),
    Rule(step_size.step_too_large, ~Q_CRITICS, Phase.EARLY),
    Rule(q_critics.step_too_large, Q_CRITICS, Phase.EARLY),
    Rule(exploration.saturated_actions, ANY, Phase.EARLY),
    Rule(step_size.step_too_small, ~Q_CRITICS, Phase.SETTLED),
    Rule(q_critics.step_too_small, Q_CRITICS, Phase.SETTLED),
    Rule(exploration.exploration_collapse, ON_POLICY, Phase.EARLY),
    Rule(q_critics.exploration_collapse, Q_CRITICS, Phase.EARLY),
    Rule(scales.reward_scale, ~Q_CRITICS),
    Rule(q_critics.reward_scale, Q_CRITICS),
    Rule(exploration.too_random, ON_POLICY),
    Rule(q_critics.temperature_runs_away, Q_CRITICS, Phase.SETTLED),
    Rule(replay.target_lags, REPLAY, Phase.EARLY),
    Rule(replay.replay_too_small, REPLAY, Phase.EARLY),
    Rule(replay.minibatch_too_small, REPLAY, Phase.EARLY),
    Rule(q_critics.temperature_collapses, Q_CRITICS),
    Rule(exploration.no_reward),
    Rule(exploration.playing_safe),
    Rule(outcomes.short_horizon),
    Rule(critic.critic_diverges, ~Q_CRITICS, Phase.SETTLED),
    Rule(q_critics.critic_diverges, Q_CRITICS, Phase.SETTLED),
    Rule(critic.critic_lags, ~Q_CRITICS),
    Rule(q_critics.critic_lags, Q_CRITICS),
    Rule(replay.values_outgrow_returns, REPLAY, Phase.SETTLED),
    Rule(replay.stale_returns, Q_CRITICS),
    Rule(replay.too_many_gradient_steps, REPLAY),
    Rule(critic.bootstrap_bias, ~Q_CRITICS),
    Rule(scales.advantage_scale, ON_POLICY),
    Rule(outcomes.numbers_explode),
    Rule(outcomes.policy_collapse),
    Rule(task.overfitting),
    Rule(outcomes.no_better_than_random),
    Rule(outcomes.greedy_worse),
    Rule(task.seldom_succeeds),
    Rule(outcomes.stalled, ON_POLICY),
    Rule(outcomes.still_improving),
)
RULE_IDS = list(dict.fromkeys(rule.id for rule in RULES))
