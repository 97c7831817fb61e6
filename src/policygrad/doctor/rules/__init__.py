"""Every rule, root causes first. A rule's name is its id, and its docstring is the finding's title."""

from policygrad.doctor.rules import critic, exploration, outcomes, scales, steps

RULES = (
    steps.actor_starved,
    scales.observation_scale,
    steps.step_too_large,
    exploration.saturated_actions,
    steps.step_too_small,
    exploration.exploration_collapse,
    scales.reward_scale,
    exploration.too_random,
    exploration.no_reward,
    outcomes.short_horizon,
    critic.critic_diverges,
    critic.critic_lags,
    critic.bootstrap_bias,
    scales.advantage_scale,
    outcomes.numbers_explode,
    outcomes.policy_collapse,
    outcomes.no_better_than_random,
    outcomes.greedy_worse,
    outcomes.stalled,
    outcomes.still_improving,
)

# The rules whose evidence needs no finished run.
LIVE_RULES = (
    steps.actor_starved,
    scales.observation_scale,
    steps.step_too_large,
    exploration.saturated_actions,
    steps.step_too_small,
    exploration.exploration_collapse,
    critic.critic_diverges,
)
