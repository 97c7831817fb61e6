"""REINFORCE for a loop of one's own, on the trainer's parts."""

from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.algorithms import REINFORCE
from policygrad.algorithms.building import build_algorithm
from policygrad.algorithms.hyperparams import Schedules
from policygrad.arrays import HostArrays
from policygrad.collect.acting import EXTRA, HostActing
from policygrad.collect.host import padded_length
from policygrad.errors import BadInput, RunFailed
from policygrad.inference.noise import draw_noise
from policygrad.inference.policy import named_under
from policygrad.rollout import GOES_ON, Rollout
from policygrad.runs.policies import made_with
from policygrad.settings import resolve
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec
from policygrad.spaces.observations import VECTOR, ObservationSpec, centred
from policygrad.to_policy.convert import as_policy
from policygrad.training import seeding
from policygrad.training.starting import first_agent
from policygrad.training.train_step import RunConstants, counters_for
from policygrad.training.updaters import Learner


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
        settings, earlier = first_agent.without_policy(settings)
        resolved = resolve(chosen | settings | {"algo": "reinforce", "num_envs": 1})
        if not isinstance(state_dim, spaces.Space):
            state_dim = spaces.Box(-np.inf, np.inf, (state_dim,))
        if not isinstance(action_dim, spaces.Space):
            action_dim = spaces.Box(-np.inf, np.inf, (action_dim,)) if continuous else spaces.Discrete(action_dim)
        self._observations, self._actions = ObservationSpec(state_dim), ActionSpec(action_dim)
        self.settings = resolved.settings.changed(
            **resolved.defaults_for("continuous") if self._actions.continuous_size else {}
        )
        if conflict := REINFORCE.validate(self.settings):
            raise BadInput(f"{conflict}.")
        if self.settings.memory != "none" or self.settings.network != "auto" or self.settings.optimizer != "adam":
            raise BadInput(
                "Reinforce takes no memory, network or optimizer. Use policygrad.train(env, algo='reinforce')."
            )
        if self.settings.imitate or self.settings.controller:
            raise BadInput("Reinforce takes no imitate or controller. Use policygrad.train(env, algo='reinforce').")
        self._algorithm = build_algorithm(self.settings, self._observations, self._actions)
        self._origin, self._steps = np.zeros(self._observations.vector_size), 0
        earlier = earlier or (first_agent.find_policy(self.settings.start_from) if self.settings.start_from else None)
        agent = first_agent.first_agent(self._algorithm, self.settings, self._origin, earlier)
        self._state = first_agent.first_state(self._algorithm, agent, num_envs=1)
        self._constants = RunConstants(seeding.run_seed(self.settings), Schedules.of(self.settings))
        self._acting, self._learner = HostActing(self._algorithm), Learner(self._algorithm)
        self._rng = seeding.generator(self.settings, seeding.UPDATE)
        self._begin_batch()

    def select_action(self, state: Any, greedy: bool = False) -> Any:
        """A greedy action is for evaluation, and is not recorded."""
        if greedy:
            return self.policy.act(state)
        if len(self._records) > len(self._rewards):
            raise BadInput("The last action has no reward yet. Call store_reward, or select_action(greedy=True).")
        raw = self._observations.encode([state])
        is_first = not (self._steps or self._records or self.settings.start_from)
        if is_first and VECTOR in raw and self.settings.normalize_observations:
            self._origin = raw[VECTOR][0]
        inputs, noise = centred(raw, self._origin), draw_noise(self._rng, self._actions, 1, 1).draws
        outputs = self._act(inputs | {name: steps[0] for name, steps in noise.items()})
        self._records.append(inputs | outputs)
        action = self._actions.members(outputs)[0]
        return int(action) if isinstance(self._actions.space, spaces.Discrete) else action

    def store_reward(self, reward: float) -> None:
        if len(self._rewards) == len(self._records):
            raise BadInput("This reward belongs to no action. Call select_action first.")
        if not np.isfinite(reward := float(np.asarray(reward).item())):
            raise BadInput(f"The reward is {reward}. Rewards must be finite.")
        self._rewards.append(reward)

    def end_episode(self, truncated_at: Any = None) -> None:
        """Close an episode without updating, to learn from several at once. See `update` for `truncated_at`."""
        if len(self._records) > len(self._rewards):
            raise BadInput("The last action has no reward yet. Call store_reward first.")
        if self._rewards and len(self._rewards) - 1 not in self._ends:
            final = None if truncated_at is None else centred(self._observations.encode([truncated_at]), self._origin)
            self._ends[len(self._rewards) - 1] = final

    def update(self, truncated_at: Any = None) -> dict[str, float | None]:
        """Learn from what is stored, and return the update's metrics.

        If a time limit ended the episode, pass the last observation, and the critic stands in for the rest.
        """
        self.end_episode(truncated_at)
        if not self._rewards:
            raise BadInput("There is nothing to learn from. Call select_action and store_reward first.")
        steps, mean_return = len(self._rewards), sum(self._rewards) / len(self._ends)
        counters = counters_for(update=0, steps=self._steps)  # REINFORCE's update draws nothing
        state, metrics, _ = self._learner.learn(self._state, self._rollout(), None, self._constants, counters)
        if finite := metrics.pop("finite"):
            self._state, self._steps = state, self._steps + steps
        self._begin_batch()
        if not finite:
            raise RunFailed("The update gave numbers that are not finite, and was dropped. Lower lr.")
        return {"return": mean_return, **metrics}

    def _rollout(self) -> Rollout:
        """The episodes one after another, as one environment's, padded by repeating the last step."""
        length = padded_length(len(self._records))
        records = self._records + self._records[-1:] * (length - len(self._records))
        columns = {name: np.array([record[name] for record in records]) for name in records[0]}
        valid = np.arange(length)[:, None] < len(self._records)
        terminated, truncated, final_slot = ~valid, np.zeros_like(valid), np.full(valid.shape, GOES_ON, np.int32)
        finals = self._observations.empty(length, vector_dtype=np.float32)
        for time, final in self._ends.items():
            terminated[time], truncated[time], final_slot[time] = final is None, final is not None, time
            for name, row in (final or {}).items():
                finals[name][time] = row[0]
        return Rollout(
            {name: columns[name] for name in finals},
            {name: columns[name] for name in (DISCRETE, CONTINUOUS) if name in columns},
            dict(named_under(EXTRA, columns)),
            np.pad(self._rewards, (0, length - len(self._rewards)))[:, None],
            terminated,
            truncated,
            valid,
            dict(finals),
            final_slot,
        )

    def _begin_batch(self) -> None:
        self.policy = as_policy(self._algorithm, self._state.agent, self._origin)
        self.policy.made_with = made_with(self.settings)
        self._act = self._acting.bind(self._state.agent, masked=False)
        self._records: list[HostArrays] = []
        self._rewards: list[float] = []
        self._ends: dict[int, HostArrays | None] = {}
