"""A whole policy: raw observations in, members of the action space out. It needs only NumPy."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.arrays import HostArrays
from policygrad.errors import BadInput
from policygrad.inference.graph import Graph
from policygrad.inference.interpreter import Function, Interpreter
from policygrad.inference.noise import DISCRETE_NOISE, draw_noise, no_noise
from policygrad.spaces import data, masks
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import ObservationSpec, centred

Saved = tuple[HostArrays, dict[str, Any]]
"""What a file holds: named arrays, and a header of plain data."""


@dataclasses.dataclass(repr=False, eq=False)
class Policy:
    observations: ObservationSpec
    actions: ActionSpec
    graph: Graph
    """From observations, mask, memory and noise to the drawn actions, the next memory and the `value`."""
    weights: HostArrays
    """The parameters and the running statistics that the graph refers to."""
    origin: np.ndarray
    """The graph's numbers are measured from here."""
    empty_memory: HostArrays = dataclasses.field(default_factory=dict)
    """Zeros, in the shapes of one episode's memory."""
    uses_masks: bool = False
    epsilon: float | None = None
    """For a policy that follows action values: the share of random actions when not greedy."""
    examples: HostArrays = dataclasses.field(default_factory=dict)
    """Some observations from the run, on which an export is checked."""
    made_with: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The settings that give the weights their meaning, for a run that starts from them."""
    run: Path | None = None
    """The folder that it came from, which knows where any network of the user's is. It is not stored."""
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

    def start(self) -> "Actor":
        """The actor of one episode. It carries the policy's memory, if there is any."""
        return Actor(self)

    def act(self, observation: Any, greedy: bool = True, action_mask: Any = None) -> Any:
        return self._memoryless().act(observation, greedy, action_mask)

    def act_batch(self, observations: Any, greedy: bool = True, action_mask: Any = None) -> Any:
        """Actions, batch first, for a list or array of observations. `action_mask` has one mask for each."""
        return self._memoryless().act_batch(observations, greedy, action_mask)

    def value(self, observation: Any, action_mask: Any = None) -> float:
        """The expected discounted return from here, in the environment's own reward units."""
        return self._memoryless().value(observation, action_mask)

    def probabilities(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """For a Discrete action: how often `act(greedy=False)` takes each choice, from the space's `start` on."""
        return self._memoryless().probabilities(observation, action_mask)

    def initial_memory(self, batch: int) -> HostArrays:
        return {name: np.zeros((batch, *like.shape), like.dtype) for name, like in self.empty_memory.items()}

    def step(self, observations: HostArrays, memory: HostArrays, greedy: bool = True) -> HostArrays:
        """The drawn actions and the next memory, for encoded observations with their mask."""
        inputs = self.graph_inputs(observations, memory)
        if greedy:
            return self._act(inputs | self._no_noise)
        self._rng = self._rng or np.random.default_rng()
        noise = draw_noise(self._rng, self.actions, 1, batch_size(inputs), self.epsilon).draws
        return self._act(inputs | {name: draws[0] for name, draws in noise.items()})

    def values(self, observations: HostArrays, memory: HostArrays) -> np.ndarray:
        return self._value(self.graph_inputs(observations, memory))["value"]

    def logits(self, observations: HostArrays, memory: HostArrays) -> np.ndarray:
        """`[batch, entry, choice]`, and minus infinity where a choice is masked."""
        inputs = self.graph_inputs(observations, memory)
        return np.where(inputs[MASK], self._logits(inputs)["logits"], -np.inf)

    def graph_inputs(self, observations: HostArrays, memory: HostArrays) -> HostArrays:
        inputs = centred(observations, self.origin) | memory
        for image in self.observations.images:
            inputs[image.group] = inputs[image.group].astype(np.float32)
        if self.actions.counts and MASK not in inputs:
            inputs[MASK] = self.actions.all_legal[None].repeat(batch_size(inputs), axis=0)
        return inputs

    def check_fits(self, observations: ObservationSpec, actions: ActionSpec, env_name: str) -> None:
        """Refuse an environment whose spaces would give the policy's inputs or outputs another meaning."""
        if observations.layout != self.observations.layout or actions != self.actions:
            raise BadInput(
                f"{env_name} has other spaces than the policy, which observes {self.observation_space} and acts in "
                f"{self.action_space}. Use the environment that it was trained on.".replace("\n", "")
            )

    @functools.cached_property
    def acting_graph(self) -> Graph:
        return self.graph.pruned(name for name in self.graph.outputs if name != "value")

    def to_saved(self) -> Saved:
        groups = {"constant": self.graph.constants, "empty": self.empty_memory, "example": self.examples}
        tensors = {f"{group}/{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        header = {
            # Bounds may be infinite, which strict JSON cannot hold, so the spaces travel as text.
            "spaces": json.dumps([data.to_data(self.observation_space), data.to_data(self.action_space)]),
            "picture_rule": self.observations.image_rule,
            "graph": self.graph.to_data(),
            "weights": list(self.weights),
            "uses_masks": self.uses_masks,
            "epsilon": self.epsilon,
            "made_with": self.made_with,
        }
        return self.weights | tensors | {"origin": self.origin}, {"policy": header}

    @classmethod
    def from_saved(cls, saved: Saved) -> "Policy":
        tensors, header = saved[0], saved[1]["policy"]
        observation_space, action_space = map(data.from_data, json.loads(header["spaces"]))
        return cls(
            ObservationSpec(observation_space, header["picture_rule"]),
            ActionSpec(action_space),
            Graph.from_data(header["graph"], named_under("constant/", tensors)),
            {name: tensors[name] for name in header["weights"]},
            tensors["origin"],
            named_under("empty/", tensors),
            header["uses_masks"],
            header["epsilon"],
            named_under("example/", tensors),
            header.get("made_with", {}),
        )

    @functools.cached_property
    def _no_noise(self) -> HostArrays:
        return no_noise(self.actions, 1)  # one row, which broadcasts

    @functools.cached_property
    def _act(self) -> Function:
        return Interpreter(self.acting_graph).bind(self.weights)

    @functools.cached_property
    def _value(self) -> Function:
        return Interpreter(self.graph.pruned(["value"])).bind(self.weights)

    @functools.cached_property
    def _logits(self) -> Function:
        """A graph has no output for them. They are what it adds the discrete noise to."""
        graph = self.graph.pruned([DISCRETE])
        uses = [op for op in graph.ops if DISCRETE_NOISE in op.operands]
        if [op.kind for op in uses] != ["add"]:
            raise BadInput(
                "This policy's algorithm does not choose by adding noise to logits, so its probabilities are unknown. "
                "Count the actions of act(greedy=False) instead."
            )
        (logits,) = set(uses[0].operands) - {DISCRETE_NOISE}
        return Interpreter(dataclasses.replace(graph, outputs={"logits": logits}).pruned()).bind(self.weights)

    def _memoryless(self) -> "Actor":
        if self.empty_memory:
            raise BadInput(
                "This policy has memory, so it must know where episodes begin. At each reset take "
                "actor = policy.start(), then call actor.act."
            )
        return self.start()


class Actor:
    """A policy within one episode, or within a batch of episodes that began together."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._memory: HostArrays = {}

    def act(self, observation: Any, greedy: bool = True, action_mask: Any = None) -> Any:
        drawn = self._draw([observation], greedy, _batch_of(action_mask))
        return self._policy.actions.members(drawn)[0]

    def act_batch(self, observations: Any, greedy: bool = True, action_mask: Any = None) -> Any:
        return self._policy.actions.decode(self._draw(observations, greedy, action_mask))

    def value(self, observation: Any, action_mask: Any = None) -> float:
        """Of the observation that `act` is about to get. The memory does not move on."""
        encoded = self._encode([observation], _batch_of(action_mask))
        return float(self._policy.values(encoded, self._recall(1))[0])

    def probabilities(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """Of each choice, for the observation that `act` is about to get. The memory does not move on."""
        policy = self._policy
        if not policy.actions.is_one_choice:
            raise BadInput(
                f"probabilities needs a Discrete action, and this policy's is a {type(policy.action_space).__name__}. "
                "Sample its actions with act(greedy=False) instead."
            )
        encoded = self._encode([observation], _batch_of(action_mask))
        self._require_mask(encoded)
        logits = policy.logits(encoded, self._recall(1))[0, 0].astype(np.float64)
        if policy.epsilon is None:
            weights = np.exp(logits - logits.max())
            return weights / weights.sum()
        is_legal, is_best = logits > -np.inf, np.arange(len(logits)) == logits.argmax()
        return policy.epsilon * is_legal / is_legal.sum() + (1 - policy.epsilon) * is_best

    def _draw(self, observations: Any, greedy: bool, action_masks: Any) -> HostArrays:
        policy, encoded = self._policy, self._encode(observations, action_masks)
        if not (batch := batch_size(encoded)):
            return {
                DISCRETE: np.zeros((0, len(policy.actions.counts)), int),
                CONTINUOUS: np.zeros((0, policy.actions.continuous_size)),
            }
        self._require_mask(encoded)
        outputs = policy.step(encoded, self._recall(batch), greedy)
        self._memory = {name: outputs[name] for name in policy.empty_memory}
        return outputs

    def _require_mask(self, encoded: HostArrays) -> None:
        if self._policy.uses_masks and MASK not in encoded:
            raise BadInput(
                "This policy was trained with action masks, and without one it may pick an illegal action. Pass "
                "action_mask=, such as info['action_mask'] or env.action_masks()."
            )

    def _recall(self, batch: int) -> HostArrays:
        if any(len(part) != batch for part in self._memory.values()):
            raise BadInput("This actor remembers another number of episodes. Take a new one with policy.start().")
        return self._memory or self._policy.initial_memory(batch)

    def _encode(self, observations: Any, action_masks: Any) -> HostArrays:
        policy, encoded = self._policy, self._policy.observations.encode(observations)
        batch, is_missing = batch_size(encoded), policy.uses_masks and action_masks is None
        if is_missing and masks.in_observation(policy.observation_space, policy.actions):
            stacked = isinstance(observations, dict)
            action_masks = observations[MASK] if stacked else [observation[MASK] for observation in observations]
        if action_masks is None:
            return encoded
        if not policy.actions.counts:
            raise BadInput("An action mask needs discrete actions, and this policy's are a Box.")
        if len(action_masks) != batch:
            raise BadInput(f"There are {len(action_masks)} action masks for {batch} observations. Give one for each.")
        legal = np.array([masks.legal_choices(mask, policy.actions) for mask in action_masks])
        if batch and not masks.leaves_a_choice(legal):
            raise BadInput("The action mask leaves no legal action.")
        return encoded | {MASK: legal}


def batch_size(arrays: HostArrays) -> int:
    return len(next(iter(arrays.values())))


def _batch_of(action_mask: Any) -> list[Any] | None:
    return None if action_mask is None else [action_mask]


def named_under(prefix: str, tensors: HostArrays) -> HostArrays:
    return {name.removeprefix(prefix): tensors[name] for name in sorted(tensors) if name.startswith(prefix)}
