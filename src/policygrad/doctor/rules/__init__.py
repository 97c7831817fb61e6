"""Every rule, root causes first. A rule's name is its id, and its docstring is the finding's title."""

from policygrad.doctor.rules import critic, exploration, outcomes, replay, scales, steps, task, temperature, values

RULES = (
    task.incomplete_reset,
    task.same_episode,
    task.quitting_pays,
    task.reward_misleads,
    replay.no_hindsight,
    replay.long_warmup,
    replay.too_few_gradient_steps,
    steps.actor_starved,
    scales.observation_scale,
    steps.step_too_large,
    exploration.saturated_actions,
    steps.step_too_small,
    exploration.exploration_collapse,
    scales.reward_scale,
    exploration.too_random,
    temperature.temperature_runs_away,
    values.target_lags,
    replay.replay_too_small,
    replay.minibatch_too_small,
    temperature.temperature_collapses,
    exploration.no_reward,
    exploration.playing_safe,
    outcomes.short_horizon,
    critic.critic_diverges,
    critic.critic_lags,
    values.values_outgrow_returns,
    replay.stale_returns,
    replay.too_many_gradient_steps,
    critic.bootstrap_bias,
    scales.advantage_scale,
    outcomes.numbers_explode,
    outcomes.policy_collapse,
    task.overfitting,
    outcomes.no_better_than_random,
    outcomes.greedy_worse,
    task.seldom_succeeds,
    outcomes.stalled,
    outcomes.still_improving,
)

# The rules whose evidence needs no finished run.
EARLY_RULES = (
    replay.long_warmup,
    replay.too_few_gradient_steps,
    steps.actor_starved,
    scales.observation_scale,
    steps.step_too_large,
    exploration.saturated_actions,
    exploration.exploration_collapse,
    values.target_lags,
    replay.replay_too_small,
    replay.minibatch_too_small,
)
# A sound run may look like these while its critic settles.
LATER_RULES = (
    *EARLY_RULES,
    steps.step_too_small,
    temperature.temperature_runs_away,
    critic.critic_diverges,
    values.values_outgrow_returns,
)
