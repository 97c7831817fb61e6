"""A small tabular task with a softmax policy: read from a file, and sampled as a run is."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from policygrad.errors import BadInput, did_you_mean, log
from policygrad.rollout import Rollout
from policygrad.settings import read_mapping

MAX_STATES, MAX_TABLE, MAX_MEAN_LENGTH = 1000, 5_000_000, 10_000
Probability = Annotated[float, Field(ge=0, le=1)]


class TaskFile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    gamma: Probability
    logits: list[Annotated[list[float], Field(min_length=1)]]
    outcomes: Annotated[list[list[list[tuple[Probability, int | None, float]]]], Field(min_length=1)]
    given_critic: list[float]
    logit_rows: list[int] | None = None

    @property
    def rows(self) -> list[int]:
        return self.logit_rows or list(range(len(self.outcomes)))

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        states = len(self.outcomes)
        table = sum(len(action) for state in self.outcomes for action in state) * sum(map(len, self.logits))
        if states > MAX_STATES or table > MAX_TABLE:
            raise ValueError(f"the limits are {MAX_STATES:,} states, and {MAX_TABLE:,} for outcomes times logits")
        if len(self.given_critic) != states:
            raise ValueError(f"given_critic needs one value for each of the {states} states")
        if len(self.rows) != states or set(self.rows) != set(range(len(self.logits))):
            raise ValueError("logits needs one row for each state, or else logit_rows must name each state's row")
        for state, actions in enumerate(self.outcomes):
            if len(actions) != len(self.logits[self.rows[state]]):
                raise ValueError(f"state {state} has {len(actions)} actions, and needs as many logits")
            for action, outcomes in enumerate(actions):
                if abs((total := sum(outcome[0] for outcome in outcomes)) - 1) > 1e-4:
                    raise ValueError(f"the probabilities of state {state}, action {action} add up to {total:g}, not 1")
                if any(after is not None and not 0 <= after < states for _, after, _ in outcomes):
                    raise ValueError(f"state {state}, action {action} must lead to 0 to {states - 1}, or to null")
        return self


class Tabular:
    """One entry per transition: an action of a state with one of its outcomes. State `self.states` is the end."""

    def __init__(self, task: TaskFile) -> None:
        self.gamma, self.states, self.size = task.gamma, len(task.outcomes), sum(map(len, task.logits))
        self.critic = np.array([*task.given_critic, 0.0])
        offsets, entries, scores = np.cumsum([0, *map(len, task.logits)]), [], []
        for state, (row, actions) in enumerate(zip(task.rows, task.outcomes)):
            chances = np.exp(np.array(task.logits[row]) - max(task.logits[row]))
            chances /= chances.sum()
            for action, outcomes in enumerate(actions):
                score, total = np.zeros(self.size), sum(outcome[0] for outcome in outcomes)
                score[offsets[row] : offsets[row + 1]] = (np.arange(len(actions)) == action) - chances
                for chance, after, reward in outcomes:
                    entries.append(
                        (state, self.states if after is None else after, chances[action] * chance / total, reward)
                    )
                    scores.append(score)
        self.sources, self.targets, self.chances, self.rewards = map(np.array, zip(*entries))
        self.scores = np.array(scores)

        # States that no episode reaches are cut off, so that a loop among them does no harm.
        reached = np.arange(self.states + 1) == 0
        while not reached[new := self.targets[reached[self.sources] & (self.chances > 0)]].all():
            reached[new] = True
        self.targets = np.where(reached[self.sources], self.targets, self.states)
        self.moves = np.zeros((self.states + 1, self.states + 1))
        np.add.at(self.moves, (self.sources, self.targets), self.chances)
        self.moves = self.moves[:-1, :-1]
        visits = np.linalg.solve(np.eye(self.states) * (1 + 1e-13) - self.moves, np.ones(self.states))
        self.mean_length = float(visits[0])
        if not 0 < visits.max() < 1e9:
            raise ValueError("some episodes never end. From every state, some path must lead to null")

    @classmethod
    def read(cls, path: Path) -> "Tabular":
        content = read_mapping(path)
        for key in content.keys() - TaskFile.model_fields.keys() - {"true_critic"}:
            if hint := did_you_mean(str(key), TaskFile.model_fields):
                log.warning(f"{path}: {key} is not read. {hint}")
        try:
            return cls(TaskFile.model_validate(content))
        except ValidationError as failure:
            error = failure.errors()[0]
            place = "".join(f"[{part}]" if isinstance(part, int) else part for part in error["loc"])
            problem = f"{place}{': ' if place else ''}{error['msg'].removeprefix('Value error, ')}"
        except ValueError as failure:
            problem = str(failure)
        raise BadInput(f"{path}: {problem}. The format is in docs/measure.md.")


class SampledTabular:
    """An action, in its rollouts, is the number of a transition."""

    def __init__(self, task: Tabular, episodes: int, seed: int) -> None:
        if task.mean_length > MAX_MEAN_LENGTH:
            raise BadInput(
                f"Episodes average over {MAX_MEAN_LENGTH:,} steps, too long to sample. Leave out --episodes."
            )
        self.gamma, self.size, self._task, self._episodes = task.gamma, task.size, task, episodes
        self._rng = np.random.default_rng(seed)

    def waves(self) -> Iterator[Rollout]:
        task = self._task
        width = int(np.clip(200_000 / (task.mean_length * task.size), 1, 2000))
        edges = task.chances.cumsum()  # state s owns the stretch from s to s + 1
        for start in range(0, self._episodes, width):
            states, steps = np.zeros(min(width, self._episodes - start), int), []
            while (valid := states < task.states).any():
                drawn = np.searchsorted(edges, states + self._rng.random(len(states)), side="right")
                drawn = np.minimum(drawn, len(edges) - 1)
                after = np.where(valid, task.targets[drawn], task.states)
                steps.append((states, drawn, after))
                states = after
            visited, transitions, reached = map(np.array, zip(*steps))
            valid = visited < task.states
            yield Rollout(
                inputs={"state": visited},
                actions={"transition": transitions},
                extras={},
                rewards=task.rewards[transitions] * valid,
                terminated=reached == task.states,
                truncated=np.zeros_like(valid),
                valid=valid,
                final_inputs={"state": reached.ravel()},
                final_slot=np.arange(reached.size).reshape(reached.shape),
            )

    def values(self, episodes: Rollout) -> tuple[np.ndarray, np.ndarray]:
        values, final_values = (self._task.critic[x["state"]] for x in (episodes.inputs, episodes.final_inputs))
        return values, final_values[episodes.final_slot]

    def gradients(self, episodes: Rollout, weights: np.ndarray) -> Iterator[np.ndarray]:
        yield weights.transpose(2, 0, 1) @ self._task.scores[episodes.actions["transition"].T]

    def time_baseline(self, gamma: float, steps: int) -> float:
        return 0.0
