"""A whole policy: raw observations in, members of the action space out. It needs only NumPy."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput
from policygrad.policy import spaces as space_data
from policygrad.policy.actions import ActionCodec, Choices, action_codec, member
from policygrad.policy.distributions import draw_noise
from policygrad.policy.network import Network, Weights
from policygrad.policy.normalizer import Normalizer
from policygrad.policy.observations import ObservationCodec


@dataclasses.dataclass(repr=False, eq=False)
class Policy:
    observations: ObservationCodec
    actions: ActionCodec
    network: Network
    weights: Weights
    normalizer: Normalizer
    reward_unit: float
    """The environment's reward units per unit of the critic's output."""
    uses_masks: bool = False
    epsilon: float = 0.0
    """For DQN, the share of random actions when not greedy."""
    _rng: np.random.Generator | None = None

    @property
    def observation_space(self) -> spaces.Space:
        return self.observations.space

    @property
    def action_space(self) -> spaces.Space:
        return self.actions.space

    def seed(self, seed: int) -> None:
        """Make sampled actions repeatable."""
        self._rng = np.random.default_rng(seed)

    def act(self, observation: Any, greedy: bool = True, action_mask: Any = None) -> Any:
        masks = None if action_mask is None else [action_mask]
        return member(self.actions, self.act_batch([observation], greedy, masks), 0)

    def act_batch(self, observations: Any, greedy: bool = True, action_mask: Any = None) -> np.ndarray:
        """Actions, batch first, for a list or array of observations. `action_mask` has one mask for each."""
        rows = self.observations.encode(observations)
        if not len(rows):
            return self.actions.decode(np.zeros((0, self.actions.entries), int))
        masks = self._legal(action_mask, len(rows))
        noise = None
        if not greedy:
            self._rng = self._rng or np.random.default_rng()
            noise = self.noise(self._rng, 1, len(rows))[0]
        return self.actions.decode(self.draw(rows, masks, noise))

    def value(self, observation: Any, action_mask: Any = None) -> float:
        """The expected discounted return from here, in the environment's own reward units."""
        masks = self._legal(None if action_mask is None else [action_mask], 1)
        return float(self.values(self.observations.encode([observation]), masks)[0])

    def values(self, rows: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.network.value(self.weights, self.normalizer(rows), masks).astype(np.float64) * self.reward_unit

    def draw(self, rows: np.ndarray, masks: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """Undecoded actions for encoded observations: greedy where there is no noise."""
        distribution = self.network.distribution(self.weights, self._row_normalizer(rows), masks)
        return distribution.mode() if noise is None else distribution.sample(noise)

    def noise(self, rng: np.random.Generator, steps: int, batch: int) -> np.ndarray:
        return draw_noise(rng, self.network.head, (steps, *self.network.action_shape, batch), self.epsilon)

    def check_fits(self, observations: ObservationCodec, actions: ActionCodec, env_name: str) -> None:
        """Refuse an environment whose spaces would give the policy's inputs or outputs another meaning."""
        layouts = [[(leaf.path, leaf.columns) for leaf in codec.leaves] for codec in (observations, self.observations)]
        if layouts[0] != layouts[1] or actions.space != self.action_space:
            raise BadInput(
                f"{env_name} has other spaces than the policy, which observes {self.observation_space} and acts in "
                f"{self.action_space}. Use the environment that it was trained on.".replace("\n", "")
            )

    def to_tensors(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        tensors = self.weights | {f"normalizer.{name}": part for name, part in self.normalizer._asdict().items()}
        header = {
            # Bounds may be infinite, which strict JSON cannot hold, so the spaces travel as text.
            "spaces": json.dumps([space_data.to_data(self.observation_space), space_data.to_data(self.action_space)]),
            "network": dataclasses.asdict(self.network),
            "reward_unit": self.reward_unit,
            "uses_masks": self.uses_masks,
            "epsilon": self.epsilon,
        }
        return tensors, {"policy": header}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], header: dict[str, Any]) -> "Policy":
        saved = header["policy"]
        observation_space, action_space = map(space_data.from_data, json.loads(saved["spaces"]))
        network = Network(**saved["network"] | {key: tuple(saved["network"][key]) for key in ("hidden", "choices")})
        return cls(
            ObservationCodec(observation_space),
            action_codec(action_space),
            network,
            {name: tensors[name] for shapes in network.shapes for name in shapes},
            Normalizer(*(tensors[f"normalizer.{name}"] for name in Normalizer._fields)),
            saved["reward_unit"],
            saved["uses_masks"],
            saved["epsilon"],
        )

    @functools.cached_property
    def _row_normalizer(self) -> Normalizer:
        """With the shape of one row, since for a single environment NumPy's broadcasting costs more than the sums."""
        return Normalizer(*(np.tile(part, (1, self.network.inputs // np.size(part))) for part in self.normalizer))

    def _legal(self, masks: Any, batch: int) -> np.ndarray | None:
        if masks is None:
            return None
        if not isinstance(self.actions, Choices):
            raise BadInput("An action mask needs discrete actions, and this policy's are a Box.")
        if len(masks) != batch:
            raise BadInput(f"There are {len(masks)} action masks for {batch} observations. Give one for each.")
        legal = np.array([self.actions.legal(mask) for mask in masks])
        if not all(map(self.actions.leaves_a_choice, legal)):
            raise BadInput("The action mask leaves no legal action.")
        return legal
