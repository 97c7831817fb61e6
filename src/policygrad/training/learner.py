"""An algorithm's update as a compiled program, or as two that run at the same time."""

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from policygrad import runtime
from policygrad.algorithms import halves
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.halves import Half
from policygrad.algorithms.state import Hyperparams, Report, TrainState
from policygrad.compilation.program import Program
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.spaces.masks import MASK
from policygrad.training.threads import is_large


class Learner:
    def __init__(self, algorithm: Algorithm, settings: Settings) -> None:
        self._program = Program(type(algorithm).learn, algorithm)
        self._critics_half: Program | None = None
        # The number of cores has no say in this, since the halves may round differently.
        if is_large(algorithm, settings) and halves.can_halve(algorithm, settings) and runtime.platform() == "cpu":
            self._program = Program(Half.learn, Half.of(algorithm, "actor"), share_loops=False)
            self._critics_half = Program(Half.learn_critic, Half.of(algorithm, "critic"), share_loops=False)

    @property
    def compile_seconds(self) -> float:
        return sum(program.compile_seconds for program in (self._program, self._critics_half) if program)

    def learn(self, state: TrainState, rollout: Rollout, samples: Any, hyper: Hyperparams) -> tuple[TrainState, Report]:
        if rollout.rewards.dtype != np.float32:
            rollout = rollout._replace(rewards=rollout.rewards.astype(np.float32))
        arguments, variant = (state, rollout, samples, hyper), _variant(rollout, samples)
        learn = self._program.compiled_for(*arguments, variant=variant)
        if self._critics_half is None:
            return learn(*arguments)
        learn_critic = self._critics_half.compiled_for(*arguments, variant=variant)
        with ThreadPoolExecutor(1) as thread:
            critic = thread.submit(lambda: jax.block_until_ready(learn_critic(*arguments)))
            state, report = learn(*arguments)
        return halves.joined(state, report, critic.result())


def _variant(rollout: Rollout, samples: Any) -> Hashable:
    slots = len(next(iter(rollout.final_inputs.values())))
    return len(rollout.rewards), slots, MASK in rollout.inputs, MASK in getattr(samples, "inputs", ())
