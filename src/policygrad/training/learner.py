"""An algorithm's update as a compiled program."""

from typing import Any

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Hyperparams, Report, TrainState
from policygrad.programs import Program
from policygrad.rollout import Rollout
from policygrad.spaces.masks import MASK


class Learner:
    def __init__(self, algorithm: Algorithm) -> None:
        self.program = Program(type(algorithm).learn, algorithm)

    def learn(self, state: TrainState, rollout: Rollout, samples: Any, hyper: Hyperparams) -> tuple[TrainState, Report]:
        if rollout.rewards.dtype != np.float32:
            rollout = rollout._replace(rewards=rollout.rewards.astype(np.float32))
        slots = len(next(iter(rollout.final_inputs.values())))
        replayed_masks = MASK in getattr(samples, "inputs", ())
        variant = len(rollout.rewards), slots, MASK in rollout.inputs, replayed_masks
        return self.program(state, rollout, samples, hyper, variant=variant)
