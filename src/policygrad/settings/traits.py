"""What the rest of the product may know of an algorithm, in place of its name. A run stores them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from policygrad.errors import BadInput
from policygrad.settings.fields import Settings

POLICY_GRADIENT = frozenset(
    [
        *("estimator", "baseline", "lam", "n_steps", "normalize_advantages", "entropy_coef", "novelty_coef"),
        *("actor_lr", "critic_lr", "critic_lr_schedule", "value_coef", "spread", "initial_spread"),
    ]
)
REPLAY = frozenset(
    ["actor_lr", "n_steps", "minibatch_size", "replay_size", "gradient_steps", "target_rate", "hindsight"]
)
# The settings that some algorithm has no use for.
OPTIONAL = frozenset(
    [
        *(*POLICY_GRADIENT, *REPLAY, "epochs", "clip_range", "target_kl", "max_kl", "epsilon", "exploration_fraction"),
        *("warmup_steps", "actor_every", "batch_norm", "pessimism", "initial_temperature", "target_entropy"),
        "endless_lr_factor",
    ]
)


@dataclass(frozen=True)
class Traits:
    uses: frozenset[str]
    """Which of the `OPTIONAL` settings it has."""
    on_policy: bool = True
    """Whether it follows the policy gradient on the latest rollout, and not values learned from replay."""
    action_kinds: tuple[str, ...] = ("choices", "ranges")
    whole_episodes: bool = False
    """Whether each environment plays one episode per update."""
    has_q_critics: bool = False
    """Whether the actor maximises critics of its continuous actions, and learns in turns with them."""

    def without(self, *settings: str) -> "Traits":
        """For a variant on which some settings have no effect, so that nothing suggests or searches them."""
        return replace(self, uses=self.uses - set(settings))

    def why_unused(self, name: str, settings: Settings) -> str | None:
        """Why a setting has no effect under the others, if that is so."""
        if name in OPTIONAL - self.uses:
            return f"{name} has no effect on {settings.algo}"
        needed = {"lam": "gae", "n_steps": "n_step"}.get(name, settings.estimator)
        if "estimator" in self.uses and needed != settings.estimator:
            foreign = ". Stable-Baselines3's n_steps is rollout_steps here" if name == "n_steps" else ""
            return f"{name} has no effect unless estimator is {needed}{foreign}"
        if name == "memory_size" and settings.memory != "gru":
            return "memory_size has no effect unless memory is gru"
        if name in ("shared_trunk", "joint_clip") and self.has_q_critics:
            return f"{name} has no effect on {settings.algo}, whose actor and critics learn in turns"
        if name == "critic_hidden" and settings.shared_trunk:
            return "critic_hidden has no effect with shared_trunk"
        return None

    def fitted(self, settings: Settings, chosen: Collection[str]) -> Settings:
        """A minibatch that the user did not choose shrinks to fit the batch."""
        size, batch = settings.minibatch_size, settings.batch_size
        if not self.on_policy or size <= batch:
            return settings
        if "minibatch_size" not in chosen:
            return settings.changed(minibatch_size=batch)
        if "minibatch_size" in self.uses:
            raise BadInput(
                f"minibatch_size {size} is larger than the batch of {batch} (num_envs x rollout_steps). "
                f"Use {batch} or less."
            )
        return settings

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {"uses": sorted(self.uses), "action_kinds": list(self.action_kinds)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Traits":
        return replace(cls(**data), uses=frozenset(data["uses"]), action_kinds=tuple(data["action_kinds"]))
