"""The numeric settings of one update. They are inputs of the compiled program, so a new value compiles nothing."""

import dataclasses

import jax
import numpy as np

from policygrad.algorithms.losses import SLIP_CHANCE
from policygrad.arrays import Array, Arrays
from policygrad.settings import Settings
from policygrad.settings.schedule import Ramp

Hyperparams = Arrays
"""Scalars under the settings' names. `step` is the number of steps so far, and `progress` their share of the run."""

CONSTANTS = (
    *("steps", "gamma", "value_coef", "joint_clip", "normalize_advantages", "max_kl", "novelty_coef"),
    *("target_rate", "warmup_steps", "endless_lr_factor", "target_entropy"),
)
NO_CLIP, BY_ENDINGS = 1e30, -1
# The critic's, where `lam` is auto. Only the actor's is steered.
CRITIC_LAM = 0.95


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Schedules:
    """Each hyperparameter as a function of the steps so far, in NumPy or on the device."""

    ramps: Array
    """`[field of a Ramp, name]`."""
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, settings: Settings, demonstrated: int = 0) -> "Schedules":
        """`demonstrated` is the number of steps that a teacher played."""
        # A clone that acted at random would throw away what it was taught.
        first_epsilon = max(SLIP_CHANCE, settings.epsilon) if settings.imitate else 1
        ramps = {name: Ramp.of(getattr(settings, name)) for name in (*CONSTANTS, "entropy_coef", "clip_range")} | {
            "actor_lr": Ramp.decaying(settings.actor_lr, settings.lr_schedule),
            "critic_lr": Ramp.decaying(settings.critic_lr, settings.critic_lr_schedule or settings.lr_schedule),
            "lam": Ramp.of(CRITIC_LAM if settings.lam == "auto" else settings.lam),
            "epsilon": Ramp(first_epsilon, settings.epsilon, duration=settings.exploration_fraction),
            "max_grad_norm": Ramp.of(settings.max_grad_norm or NO_CLIP),
            "pessimism": Ramp.of(BY_ENDINGS if settings.pessimism is None else settings.pessimism),
            "demonstrated": Ramp.of(demonstrated),
        }
        return cls(np.array(list(zip(*ramps.values())), np.float32), tuple(ramps))

    def at(self, step: Array) -> Hyperparams:
        xp, ramp = self.ramps.__array_namespace__(), Ramp(*self.ramps)
        progress = xp.minimum(step / self.ramps[0, self.names.index("steps")], 1)
        return dict(zip(self.names, ramp.at(progress, xp))) | {"step": step, "progress": progress}
