"""A stand-in for a slow simulator."""

import time

from policygrad.envs.builtin.toy_tasks import NoisyReward, Step


class Slow(NoisyReward):
    def step(self, action: int) -> Step:
        until = time.thread_time() + 0.001
        while time.thread_time() < until:
            pass
        return super().step(action)
