"""What a policy carries from step to step: named arrays that are zeros when an episode begins."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays, HostArrays
from policygrad.networks.layers import Features, Linear, Module, Parameter, Width, parameters_of, relu
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec
from policygrad.spaces.observations import ObservationSpec

RUNNING = "memory.running"
"""1 after an episode's first step. It tells where episodes begin within a sequence."""
HIDDEN, PREVIOUS_ACTION = "memory.hidden", "memory.action"
# A fresh unit leans towards keeping its state, so that gradients reach back over tens of steps from the start.
KEEP_BIAS = 1.0


@dataclass(frozen=True)
class FrameStack:
    """The last few observations. It has no parameters, so stored memories never go stale, and replay can use them."""

    spec: ObservationSpec
    frames: int

    def initial_state(self) -> HostArrays:
        earlier = self.spec.empty(self.frames - 1, vector_dtype=np.float32)
        return {RUNNING: np.zeros(1, np.float32)} | {f"memory.{name}": array for name, array in earlier.items()}

    def apply(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """The observations `[batch, frames, ...]` and the next state. The first observation fills the whole stack."""
        stacked: Arrays = {}
        for name in self.spec.empty():
            newest = inputs[name][:, None]
            running = inputs[RUNNING].reshape(-1, *[1] * (newest.ndim - 1)) > 0
            stacked[name] = jnp.concatenate([jnp.where(running, inputs[f"memory.{name}"], newest), newest], axis=1)
        state: Arrays = {f"memory.{name}": frames[:, 1:] for name, frames in stacked.items()}
        return stacked, state | {RUNNING: jnp.ones_like(inputs[RUNNING])}


@dataclass(frozen=True)
class GRU(Module):
    """A gated recurrent unit over the features and the previous action. Its input also passes it by.

    A minGRU is cheaper, but its gates do not see the state, and it fails to recall what came a few steps ago.
    """

    inputs: Width
    actions: ActionSpec
    size: int

    @property
    def width(self) -> Width:
        return Width(2 * self.size)

    @property
    def parameters(self) -> dict[str, Parameter]:
        recurrent = {"memory.recurrent": Parameter((self.size, 3 * self.size), gain=1)}
        return parameters_of(self._embedding, self._gates) | recurrent

    def initial_state(self) -> HostArrays:
        sizes = {RUNNING: 1, HIDDEN: self.size, PREVIOUS_ACTION: self.actions.outputs}
        return {name: np.zeros(size, np.float32) for name, size in sizes.items()}

    def apply(self, params: Arrays, features: Features, inputs: Arrays, length: int) -> tuple[Features, Arrays]:
        """Arrays are `[length x sequences, ...]`, time first. Each sequence starts from its first stored state."""
        embedded = relu(self._embedding.apply(params, features.joined(inputs[PREVIOUS_ACTION])))
        gates = self._gates.apply(params, Features(embedded))
        recurrent = params["memory.recurrent"]
        if length == 1:
            hidden = _cell(gates, inputs[HIDDEN] @ recurrent, inputs[HIDDEN])
        else:
            gates, running, stored = (
                x.reshape(length, -1, x.shape[1]) for x in (gates, inputs[RUNNING], inputs[HIDDEN])
            )
            hidden = _states(recurrent, gates, running, stored[0]).reshape(-1, self.size)
        state: Arrays = {HIDDEN: hidden, RUNNING: jnp.ones_like(inputs[RUNNING])}
        return Features(jnp.concatenate([embedded, hidden], axis=1)), state

    def remember(self, actions: Arrays) -> Arrays:
        """The action as the next step's input: choices one-hot, and ranges within reach of their bounds."""
        parts = []
        if DISCRETE in actions:
            one_hot = actions[DISCRETE][:, :, None] == np.arange(self.actions.widest, dtype=np.int32)
            parts.append(one_hot.astype(jnp.float32).reshape(-1, self.actions.all_legal.size))
        if CONTINUOUS in actions:
            parts.append(jnp.clip(actions[CONTINUOUS], -3, 3))
        return {PREVIOUS_ACTION: jnp.concatenate(parts, axis=1)}

    @property
    def _embedding(self) -> Linear:
        inputs = self.inputs._replace(dense=self.inputs.dense + self.actions.outputs)
        return Linear("memory.embedding", inputs, self.size)

    @property
    def _gates(self) -> Linear:
        return Linear("memory.gates", Width(self.size), 3 * self.size, gain=1)


def _cell(from_input: Array, from_state: Array, hidden: Array) -> Array:
    size = hidden.shape[1]
    (input_gates, input_new), (state_gates, state_new) = (jnp.split(x, [2 * size], 1) for x in (from_input, from_state))
    leaning = np.repeat(np.array([[0, KEEP_BIAS]], np.float32), size, axis=1)
    reset, keep = jnp.split(jax.nn.sigmoid(input_gates + state_gates + leaning), 2, axis=1)
    new = jnp.tanh(input_new + reset * state_new)
    return new + keep * (hidden - new)


@jax.custom_jvp
def _times(hidden: Array, recurrent: Array, transposed: Array) -> Array:
    return hidden @ recurrent


# The backward pass then finds the weight transposed already. Doing that at each step takes twice the product's time.
_times.defjvps(
    lambda change, _, hidden, recurrent, transposed: jnp.inner(change, transposed),
    lambda change, _, hidden, recurrent, transposed: hidden @ change,
    None,
)


def _unrolled(recurrent: Array, gates: Array, running: Array, first: Array, nudges: Array) -> Array:
    """`[time, sequence, unit]`. The `nudges` are added to each step's product with `recurrent`."""
    transposed = jax.lax.optimization_barrier(recurrent.T)

    def step(hidden: Array, given: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        gates, running, nudge = given
        hidden *= running
        hidden = _cell(gates, _times(hidden, recurrent, transposed) + nudge, hidden)
        return hidden, hidden

    return jax.lax.scan(step, first, (gates, running, nudges))[1]


@jax.custom_jvp
def _states(recurrent: Array, gates: Array, running: Array, first: Array) -> Array:
    return _unrolled(recurrent, gates, running, first, jnp.zeros_like(gates))


@_states.defjvp
def _states_and_change(primals: tuple[Array, ...], changes: tuple[Array, ...]) -> tuple[Array, Array]:
    """The recurrent weight's gradient becomes one product over all steps, in place of a product and a sum at each.

    Stored states are data, so nothing flows into `first` or `running`.
    """
    recurrent, gates, running, first = primals
    states, change_of = jax.linearize(
        lambda gates, nudges: _unrolled(recurrent, gates, running, first, nudges), gates, jnp.zeros_like(gates)
    )
    earlier = jnp.concatenate([first[None], states[:-1]]) * running
    nudges = earlier.reshape(-1, len(recurrent)) @ changes[0]
    return states, change_of(changes[1], nudges.reshape(gates.shape))
