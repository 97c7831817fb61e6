"""A bold change of settings for each common way in which a task defeats them."""

from policygrad.experiments.tuning.space import Changes, rounded
from policygrad.training.planning.plan import Plan

HORIZON, MEMORY, EXPLORATION, LARGER_STEPS = "a longer horizon", "memory", "bolder exploration", "larger steps"
LONGEST_ROLLOUT = 2048
# The move that a finding of the audit or the doctor calls for.
CALLED_FOR = {
    "hidden_state": MEMORY,
    "no_reward": EXPLORATION,
    "playing_safe": EXPLORATION,
    "exploration_collapse": EXPLORATION,
    "stalled": EXPLORATION,
    "bootstrap_bias": HORIZON,
    "short_horizon": HORIZON,
    "still_improving": LARGER_STEPS,
}


def moves(plan: Plan) -> dict[str, Changes]:
    """From the plan's settings, in the order to try them. They may name settings that its algorithm lacks."""
    now, traits = plan.settings, plan.algorithm.traits

    def horizon(factor: float) -> Changes:
        return {"gamma": round(min(max(1 - (1 - now.gamma) / factor, 0.3), 0.9999), 4)}

    def rates(factor: float) -> Changes:
        return {name: rounded(getattr(now, name) * factor) for name in ("actor_lr", "critic_lr", "max_kl")}

    def rollout(factor: float, num_envs: int = now.num_envs) -> Changes:
        if traits.whole_episodes or not traits.on_policy:  # there the length means something else
            return {}
        return {
            "rollout_steps": min(max(round(now.rollout_steps * factor), 8), max(LONGEST_ROLLOUT, now.rollout_steps)),
            "num_envs": num_envs,
        }

    fewer_envs = max(now.num_envs // 2, now.worker_count, min(now.num_envs, 2))
    # The algorithms that learn from replay differ most from the usual one, and only they have hindsight for goals.
    replaying = {f"the algorithm {name}": {"algo": name} for name in ("dqn", "sac")}
    return {
        **(replaying if plan.task.has_goals else {}),
        "a shorter horizon": horizon(0.1) | {"lam": 0.8},  # early, since it compiles nothing new
        HORIZON: horizon(10) | {"lam": 0.99, "n_steps": 4 * now.n_steps} | rollout(4, fewer_envs),
        EXPLORATION: {
            "noise_correlation": 0.95,
            "entropy_coef": 0.01,
            "initial_spread": 1.0,
            "exploration_fraction": 0.5,
            "target_entropy": 0.0,
        },
        MEMORY: {"memory": "gru" if traits.on_policy else "stack:8"},
        "averaging over noise": {"minibatch_size": 4 * now.minibatch_size, "epochs": 4, "lam": 0.5} | rollout(2),
        LARGER_STEPS: rates(3),
        "the last few observations": {"memory": "stack:4"},
        "an entropy bonus": {"entropy_coef": "0.1:0.0", "epsilon": 0.2, "initial_temperature": 0.3},
        "smaller steps": rates(0.3),
        "more frequent updates": {"gradient_steps": 2 * now.gradient_steps} | rollout(0.25),
        "exploration that holds its course": {"noise_correlation": 0.99, "initial_spread": 1.5}
        | rollout(2, fewer_envs),
        "hardly any horizon": {"gamma": 0.5, "lam": 0.5},
        "a wider network": {"hidden": [min(2 * width, 512) for width in now.hidden], "activation": "relu"},
        "many past observations": {"memory": "stack:16"},
        **replaying,
    }
