"""How far a run that learns from replay can get with its settings. A step of Adam moves a weight by up to its rate."""

import numpy as np

from policygrad.diagnostics.doctor.facts import Facts
from policygrad.diagnostics.doctor.symptom import default
from policygrad.settings.schedule import Ramp

# Fresh weights are about 0.1 in size. With less reach than this, a network stays much as it began.
SHORT_ACTOR_REACH, SHORT_CRITIC_REACH = 0.1, 0.15
# From this rate on, a few steps can undo a weight.
HASTY_RATE = 0.01
# A setting holds a run back once the default would go this many times as fast.
HOLDS_BACK = 5


def steps_per_update(facts: Facts) -> float:
    return facts.setting("num_envs") * facts.setting("rollout_steps")


def gradient_steps(facts: Facts) -> float:
    """Over the whole of the planned run."""
    return facts.setting("gradient_steps") * facts.setting("steps") / steps_per_update(facts)


def usual_gradient_steps(facts: Facts) -> int:
    """For an update of this run's size."""
    usual_size = default(facts, "num_envs") * default(facts, "rollout_steps")
    per_step = 1 if facts.has_q_critics else default(facts, "gradient_steps") / usual_size
    return max(round(per_step * steps_per_update(facts)), 1)


def warmup_share(facts: Facts) -> float:
    return min(facts.setting("warmup_steps") / facts.setting("steps"), 1) if facts.has_q_critics else 0


def actor_reach(facts: Facts) -> float:
    """The furthest that all of the run's steps together can move a weight."""
    start, every = warmup_share(facts), facts.setting("actor_every") if facts.has_q_critics else 1
    rate = facts.setting("actor_lr") * _mean_decay(facts.settings["lr_schedule"], start)
    return rate * (1 - start) * gradient_steps(facts) / every


def critic_reach(facts: Facts) -> float:
    curve = facts.settings["critic_lr_schedule"] or facts.settings["lr_schedule"]
    return facts.setting("critic_lr") * _mean_decay(curve, 0) * gradient_steps(facts)


def leaves_actor_fresh(facts: Facts) -> bool:
    return starts_fresh(facts) and actor_reach(facts) < SHORT_ACTOR_REACH


def leaves_critics_fresh(facts: Facts) -> bool:
    return starts_fresh(facts) and critic_reach(facts) < SHORT_CRITIC_REACH


def is_slow(facts: Facts, rate: str) -> bool:
    return HOLDS_BACK * facts.setting(rate) <= default(facts, rate)


def is_hasty(facts: Facts, rate: str) -> bool:
    return facts.uses(rate) and facts.setting(rate) >= HASTY_RATE


def starts_fresh(facts: Facts) -> bool:
    """Small steps from a trained policy may well be meant."""
    return not (facts.settings.get("start_from") or facts.settings.get("imitate"))


def _mean_decay(curve: str, start: float) -> float:
    return float(np.mean(Ramp.decaying(1, curve).at(np.linspace(start, 1, 11))))
