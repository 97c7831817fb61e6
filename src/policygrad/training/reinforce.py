"""REINFORCE for a loop of one's own, on the trainer's parts."""

from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.errors import BadInput, RunFailed
from policygrad.learn.state import Knobs, Recipe
from policygrad.policy.actions import action_codec, member
from policygrad.policy.network import Network
from policygrad.policy.observations import ObservationCodec
from policygrad.policy.policy import Policy
from policygrad.rollout import Rollout
from policygrad.settings import resolve
from policygrad.training import agents, backends, draws, programs, rows


class Reinforce:
    """Call `select_action` and `store_reward` at each step, and `update` when an episode ends.

    `state_dim` and `action_dim` may be Gymnasium spaces. With `continuous`, a number of actions means that many real
    ones. Any other setting of `policygrad.train`, such as `baseline=False`, is passed on.
    """

    def __init__(
        self,
        state_dim: int | spaces.Space,
        action_dim: int | spaces.Space,
        lr: float = 1e-3,
        gamma: float = 0.99,
        seed: int = 0,
        continuous: bool = False,
        **settings: Any,
    ) -> None:
        chosen = {"actor_lr": lr, "critic_lr": 10 * lr, "gamma": gamma, "seed": seed, "lr_schedule": "constant"}
        resolved = resolve(chosen | settings | {"algo": "reinforce", "num_envs": 1})
        if not isinstance(state_dim, spaces.Space):
            state_dim = spaces.Box(-np.inf, np.inf, (state_dim,))
        if not isinstance(action_dim, spaces.Space):
            action_dim = spaces.Box(-np.inf, np.inf, (action_dim,)) if continuous else spaces.Discrete(action_dim)
        self._codecs = ObservationCodec(state_dim), action_codec(action_dim)
        self.settings = resolved.settings.changed(
            **resolved.if_continuous if isinstance(action_dim, spaces.Box) else {}
        )
        self._network = Network.of(self.settings, self._codecs[0].size, self._codecs[1])
        self._origin, self._steps = np.zeros(self._network.inputs), 0
        self._learner = agents.initial_learner(self.settings, self._network, self._origin)
        self._program = programs.Program(programs.learn, Recipe.of(self.settings, self._network))
        self._rng = draws.generator(self.settings, draws.UPDATE)
        self.policy = self._current_policy()
        self._forget()

    def select_action(self, state: Any, greedy: bool = False) -> Any:
        """A greedy action is for evaluation, and is not recorded."""
        if greedy:
            return self.policy.act(state)
        if len(self._actions) > len(self._rewards):
            raise BadInput("The last action has no reward yet. Call store_reward, or select_action(greedy=True).")
        row = self._codecs[0].encode([state])
        drawn = self.policy.draw(row, None, self.policy.noise(self._rng, 1, 1)[0])
        self._states.append(row)
        self._actions.append(drawn)
        action = member(self._codecs[1], self._codecs[1].decode(drawn), 0)
        return int(action) if isinstance(self.policy.action_space, spaces.Discrete) else action

    def store_reward(self, reward: float) -> None:
        if len(self._rewards) == len(self._actions):
            raise BadInput("This reward belongs to no action. Call select_action first.")
        if not np.isfinite(reward := float(np.asarray(reward).item())):
            raise BadInput(f"The reward is {reward}. Rewards must be finite.")
        self._rewards.append(reward)

    def end_episode(self, truncated_at: Any = None) -> None:
        """Close an episode without updating, to learn from several at once. See `update` for `truncated_at`."""
        if len(self._actions) > len(self._rewards):
            raise BadInput("The last action has no reward yet. Call store_reward first.")
        if self._rewards and len(self._rewards) - 1 not in self._ends:
            self._ends[len(self._rewards) - 1] = (
                None if truncated_at is None else self._codecs[0].encode([truncated_at])
            )

    def update(self, truncated_at: Any = None) -> dict[str, float]:
        """Learn from what is stored, and return the update's metrics.

        If a time limit ended the episode, pass the last observation, and the critic stands in for the rest.
        """
        self.end_episode(truncated_at)
        if not self._rewards:
            raise BadInput("There is nothing to learn from. Call select_action and store_reward first.")
        if not self._steps and self.settings.normalize_observations and not self.settings.start_from:
            self._origin = self._states[0][0]
        rollout, mean_return = backends.padded(self._rollout()), sum(self._rewards) / len(self._ends)
        knobs = Knobs.at(self.settings, min(self._steps / self.settings.steps, 1))
        arguments = backends.single_precision(rollout, self._origin), np.array(knobs, np.float32), None
        learner, report = self._program(self._learner, *arguments, variant=len(rollout.rewards))
        scalars = rows.scalars_of(backends.Outcome(learner, None, rollout, report))
        self._forget()
        if not scalars.pop("finite"):
            raise RunFailed("The update gave numbers that are not finite, and was dropped. Lower lr.")
        self._learner, self._steps = learner, self._steps + int(rollout.valid.sum())
        self.policy = self._current_policy()
        return {"return": mean_return, **scalars}

    def _rollout(self) -> Rollout:
        states = np.array(self._states)
        arrivals, (terminated, truncated) = np.roll(states, -1, axis=0), np.zeros((2, len(states), 1), bool)
        for time, last in self._ends.items():
            if last is None:
                terminated[time] = True
            else:
                truncated[time], arrivals[time] = True, last
        rewards = np.array(self._rewards)[:, None]
        return Rollout(
            states, np.array(self._actions), rewards, terminated, truncated, arrivals, np.ones_like(terminated)
        )

    def _current_policy(self) -> Policy:
        return agents.as_policy(self._learner.agent, self._origin, self.settings, self._network, *self._codecs)

    def _forget(self) -> None:
        self._states: list[np.ndarray] = []
        self._actions: list[np.ndarray] = []
        self._rewards: list[float] = []
        self._ends: dict[int, np.ndarray | None] = {}
