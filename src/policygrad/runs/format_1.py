"""Read what format 1 stored, as format 2. Nothing else knows that there was another.

Format 1 had one perceptron over one row of features, in which categories were one-hot and images were numbers. Its
weights were `[output, input]`, its checkpoint keys were attribute paths, and its replay held finished n-step returns.
"""

import contextlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.inference.graph import BATCH, Graph
from policygrad.inference.noise import CONTINUOUS_NOISE, DISCRETE_NOISE
from policygrad.inference.policy import Policy, Saved
from policygrad.runs.files import Damaged, read_json, read_tensors
from policygrad.settings import Settings
from policygrad.spaces import data
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import CATEGORIES, VECTOR, CategoricalLeaf, ObservationSpec

GRADIENT = "estimator baseline lam n_steps normalize_advantages entropy_coef critic_lr critic_lr_schedule value_coef"
GRADIENT += " spread initial_spread"
USES = {
    "reinforce": f"{GRADIENT} actor_lr",
    "a2c": f"{GRADIENT} actor_lr",
    "ppo": f"{GRADIENT} actor_lr minibatch_size epochs clip_range target_kl novelty_coef",
    "trpo": f"{GRADIENT} max_kl minibatch_size epochs",
    "dqn": "actor_lr n_steps minibatch_size replay_size gradient_steps target_rate epsilon exploration_fraction",
}
DIFFERING_TRAITS: dict[str, dict[str, Any]] = {
    "reinforce": {"whole_episodes": True},
    "dqn": {"on_policy": False, "action_kinds": [DISCRETE]},
}
LEARNER = "state.learner"


def upgrade_info(info: dict[str, Any], run: Path) -> dict[str, Any]:
    """`run.json` gains the algorithm's traits. The environment's `sha256` was that of one file."""
    algo = ""
    with contextlib.suppress(Damaged):  # the policy opens without the settings
        algo = str(read_json(run / "settings.json").get("algo")).lower()
    usual = {"on_policy": True, "action_kinds": [DISCRETE, CONTINUOUS], "whole_episodes": False}
    traits = {"uses": sorted(USES[algo].split()), **usual, **DIFFERING_TRAITS.get(algo, {})} if algo in USES else None
    env, place = info["env"], (info["env"]["address"] or "").rpartition(":")[0]
    if place:
        env = env | {"file_sha256": env["sha256"]} | ({"file": place} if place.endswith(".py") else {})
    return info | {"format": 2, "env": env, "traits": traits, "code": {}, "code_sha256": ""}


def upgrade_settings(settings: dict[str, Any], run: Path) -> dict[str, Any]:
    """The newer settings get values that change nothing. An image that its perceptron read as numbers stays so."""
    network = "auto"
    for file in [run / "policy.safetensors", *sorted(run.glob("checkpoints/*.safetensors"))]:
        with contextlib.suppress(Damaged):
            space = json.loads(read_tensors(file)[1]["policy"]["spaces"])[0]
            network = "mlp" if ObservationSpec(data.from_data(_with_shapes(space))).images else "auto"
            break
    return Settings(network=network, novelty_coef=0).model_dump(mode="json") | settings


def upgrade_saved(saved: Saved, run: Path) -> Saved:
    """A policy file, or a checkpoint, which holds a policy too."""
    old = _Stored(*saved)
    tensors, header = old.policy().to_saved()
    header["steps"] = saved[1]["steps"]
    if "updates" not in saved[1]:
        return tensors, header
    settings = read_json(run / "settings.json")
    return tensors | old.training_state(settings), header | _progress(saved[1])


class _Stored:
    def __init__(self, tensors: HostArrays, header: dict[str, Any]) -> None:
        self.tensors, self.header, self.network = tensors, header["policy"], header["policy"]["network"]
        observation_space, action_space = (data.from_data(_with_shapes(x)) for x in json.loads(self.header["spaces"]))
        self.observations, self.actions = ObservationSpec(observation_space, "none"), ActionSpec(action_space)
        is_category = np.concatenate(
            [
                np.full(
                    leaf.counts.sum() if isinstance(leaf, CategoricalLeaf) else leaf.size,
                    isinstance(leaf, CategoricalLeaf),
                )
                for leaf in self.observations.leaves
            ]
        )
        columns = {VECTOR: np.flatnonzero(~is_category), CATEGORIES: np.flatnonzero(is_category)}
        self.columns = {group: places for group, places in columns.items() if len(places)}
        self.origin = tensors["origin"][~is_category]

    def policy(self) -> Policy:
        weights = self._params(self.tensors) | self._statistics("moments[0]", "moments[1]")
        epsilon = self.header["epsilon"] if self.network["head"] == "q" else None
        spaces = self.observations, self.actions
        return Policy(
            *spaces,
            self._graph(),
            weights,
            self.origin,
            {},
            self.header["uses_masks"],
            epsilon,
            self._examples(weights),
        )

    def training_state(self, settings: dict[str, Any]) -> HostArrays:
        old = self.tensors
        state = {"adam/count": old[f"{LEARNER}.optimizer.count"], "running_returns": old[f"{LEARNER}.running_returns"]}
        vectors = {
            "adam/mean": "learner.optimizer.mu",
            "adam/square": "learner.optimizer.nu",
            "best": "best.parameters",
        }
        if self.network["head"] == "q":
            vectors["own/target"] = "learner.memory.target"
            state |= {f"buffer/{name}": array for name, array in self._replay(settings).items()}
        else:
            evidence = [old[f"{LEARNER}.memory.{name}"] for name in ("overlap", "length", "variance")]
            moments = [old[f"{LEARNER}.weights.{name}"] for name in ("total", "mean", "variance")]
            state["own/lam_evidence"], state["own/advantage_stats"] = (
                np.array(evidence),
                np.array([*moments, 0], np.float32),
            )
            state["own/typical_batch"] = old[f"{LEARNER}.typical_batch"]
            state["own/search"] = np.zeros(2, np.float32)
        for key, path in vectors.items():
            state |= {f"{key}/{name}": array for name, array in self._params(self._unpacked(f"state.{path}")).items()}
        best = self._statistics("state.best.observations", "state.best.returns")
        state |= {f"best/{name}": array for name, array in best.items()}
        for key, array in old.items():
            if key.startswith("state.copies."):
                state[
                    key.replace("state.copies.states", "env/state").replace("state.copies.ages", "env/episode_steps")
                ] = array
        return state

    def _layers(self) -> dict[str, tuple[str, bool]]:
        """For each old layer, in the order of the flat vectors: its new name, and whether it reads the features."""
        depth, shared = len(self.network["hidden"]), self.network["shared_trunk"]
        head = "actor.mean" if self.actions.continuous_size else "actor.logits"
        layers = {f"actor.{i}": (f"actor.{i}", i == 0) for i in range(depth)} | {"actor.out": (head, depth == 0)}
        layers["spread"] = "actor.spread", depth == 0
        layers |= {f"critic.{i}": (f"critic.{i}", i == 0) for i in range(0 if shared else depth)}
        return layers | {"critic.out": ("critic.value", depth == 0)}

    def _unpacked(self, path: str) -> HostArrays:
        vector, named, start = np.concatenate([self.tensors[f"{path}.{owner}"] for owner in ("actor", "critic")]), {}, 0
        for name in (f"{layer}.{part}" for layer in self._layers() for part in ("weight", "bias")):
            if (like := self.tensors.get(name)) is not None:
                named[name], start = vector[start : start + like.size].reshape(like.shape), start + like.size
        return named

    def _params(self, old: HostArrays) -> HostArrays:
        params: HostArrays = {}
        for layer, (name, reads_features) in self._layers().items():
            if (weight := old.get(f"{layer}.weight")) is not None and reads_features:
                kinds = {VECTOR: "weight", CATEGORIES: "table"}
                params |= {f"{name}.{kinds[group]}": weight.T[places] for group, places in self.columns.items()}
            elif weight is not None:
                params[f"{name}.weight"] = np.ascontiguousarray(weight.T)
            if f"{layer}.bias" in old:
                params[f"{name}.bias"] = old[f"{layer}.bias"].ravel()
        return params

    def _statistics(self, observations: str, returns: str) -> HostArrays:
        def moments(path: str) -> list[np.ndarray]:
            return [self.tensors[f"{path}.{name}"] for name in ("total", "mean", "variance")]

        weight, mean, variance = moments(observations)
        groups = {group: [weight, mean[places], variance[places]] for group, places in self.columns.items()}
        if CATEGORIES in groups:  # frequencies are measured from no origin
            groups[CATEGORIES][1] = (self.tensors["origin"] + mean)[self.columns[CATEGORIES]].astype(np.float32)
        return {
            f"statistics.{group}.{field}": array
            for group, parts in (groups | {"returns": moments(returns)}).items()
            for field, array in zip(("weight", "mean", "variance", "peak"), [*parts, np.zeros_like(parts[1])])
        }

    def _examples(self, weights: HostArrays) -> HostArrays:
        """Format 1 kept no observations, so these are drawn from its statistics."""
        examples, rng = self.observations.empty(32), np.random.default_rng(0)
        if VECTOR in examples:
            mean, variance = (weights[f"statistics.{VECTOR}.{field}"] for field in ("mean", "variance"))
            examples[VECTOR] = self.origin + mean + np.sqrt(variance) * rng.standard_normal(examples[VECTOR].shape)
        if CATEGORIES in examples:
            examples[CATEGORIES][:] = rng.integers(self.observations.category_counts, size=examples[CATEGORIES].shape)
        return examples

    def _graph(self) -> Graph:
        actions, network = self.actions, self.network
        graph = Graph([*self.columns, *([CONTINUOUS_NOISE] if actions.continuous_size else [DISCRETE_NOISE, MASK])])
        features = self._features(graph)

        def linear(layer: str, x: str) -> str:
            weight, bias = self.tensors[f"{layer}.weight"].T, self.tensors[f"{layer}.bias"].T
            rows = np.concatenate(list(self.columns.values())) if x == features else slice(None)
            return graph.add("add", graph.add("matmul", x, weight[rows]), bias)

        def trunk(owner: str) -> str:
            x = features
            for index in range(len(network["hidden"])):
                x = linear(f"{owner}.{index}", x)
                x = graph.add("tanh", x) if network["activation"] == "tanh" else graph.add("max", x, _number(0))
            return x

        hidden = trunk("actor")
        outputs = linear("actor.out", hidden)
        value = graph.add(
            "reshape", linear("critic.out", hidden if network["shared_trunk"] else trunk("critic")), shape=[BATCH]
        )
        if actions.continuous_size:
            spread: Any = _number(network["fixed_spread"])
            if network["spread"] != "fixed":
                raw = linear("spread", hidden) if network["spread"] == "per_state" else self.tensors["spread.bias"].T
                small = graph.add(
                    "log", graph.add("add", graph.add("exp", graph.add("neg", graph.add("abs", raw))), _number(1))
                )
                spread = graph.add("add", graph.add("add", graph.add("max", raw, _number(0)), small), _number(1e-4))
            graph.outputs[CONTINUOUS] = graph.add("add", outputs, graph.add("mul", spread, CONTINUOUS_NOISE))
        else:
            logits = graph.add("reshape", outputs, shape=[BATCH, *actions.all_legal.shape])
            legal = graph.add("where", MASK, logits, _number(-1e30))
            graph.outputs[DISCRETE] = graph.add("argmax", graph.add("add", legal, DISCRETE_NOISE), axis=2)
            if network["head"] == "q":
                best = graph.add("reduce_sum", graph.add("reduce_max", legal, axes=[2]), axes=[1])
                mean = graph.add("div", graph.add("reduce_sum", logits, axes=[1, 2]), _number(actions.widest))
                value = graph.add("add", value, graph.add("sub", best, mean))
        graph.outputs["value"] = graph.add("mul", value, _number(self.header["reward_unit"]))
        return graph

    def _features(self, graph: Graph) -> str:
        """The normalised row, with the numbers first."""
        parts = [VECTOR] if VECTOR in self.columns else []
        if counts := self.observations.category_counts:
            repeated = graph.add("take", CATEGORIES, np.repeat(np.arange(len(counts), dtype=np.int32), counts), axis=1)
            values = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
            parts.append(graph.add("cast", graph.add("eq", repeated, values), dtype="float32"))
        order, inputs = np.concatenate(list(self.columns.values())), self.network["inputs"]
        center, scale, clip = (
            np.broadcast_to(self.tensors[f"normalizer.{name}"], inputs)[order] for name in ("center", "scale", "clip")
        )
        center = center - np.pad(self.origin, (0, inputs - len(self.origin)))
        row = graph.add("mul", graph.add("sub", graph.add("concat", *parts, axis=1), _number(center)), _number(scale))
        return graph.add("min", graph.add("max", row, _number(-clip)), _number(clip))

    def _replay(self, settings: dict[str, Any]) -> HostArrays:
        prefix = f"{LEARNER}.memory.transitions."
        old = {key.removeprefix(prefix): array for key, array in self.tensors.items() if key.startswith(prefix)}
        size, position = len(old["rewards"]), int(self.tensors[f"{LEARNER}.memory.position"])
        filled = int(old["next_masks"].any(axis=1).sum())
        if not filled:
            return {}
        oldest_first = (position - filled + np.arange(filled)) % size
        old = {name: array[oldest_first] for name, array in old.items()}
        rewards, stops = _single_steps(old, settings)

        inputs, finals = self._inputs(old["observations"]), self._inputs(old["next_observations"][stops])
        if self.header["uses_masks"]:
            # Only the masks of next observations were kept, which are all that a target needs.
            next_masks = old["next_masks"].reshape(filled, *self.actions.all_legal.shape)
            inputs[MASK], finals[MASK] = np.tile(self.actions.all_legal, (filled, 1, 1)), next_masks[stops]
            stride, last = settings["num_envs"], np.arange(filled)
            for _ in range(settings["n_steps"] - 1):
                last = np.where(stops[last], last, last + stride)
            inputs[MASK][(last + stride)[~stops[last]]] = next_masks[~stops[last]]
        return {
            **{f"inputs/{name}": array for name, array in inputs.items()},
            **{f"finals/{name}": array for name, array in finals.items()},
            f"actions/{DISCRETE}": old["actions"],
            "rewards": rewards,
            "terminated": stops & (old["discounts"] == 0),
            "stops": stops,
        }

    def _inputs(self, rows: np.ndarray) -> HostArrays:
        inputs = {VECTOR: rows[:, self.columns[VECTOR]]} if VECTOR in self.columns else {}
        if counts := self.observations.category_counts:
            one_hot = (rows + self.tensors["origin"])[:, self.columns[CATEGORIES]]
            entries = np.split(one_hot, np.cumsum(counts)[:-1], axis=1)
            inputs[CATEGORIES] = np.stack([entry.argmax(axis=1) for entry in entries], axis=1).astype(np.int32)
        return inputs


def _single_steps(old: HostArrays, settings: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """From n-step returns, oldest first: each step's own reward, and whether an episode or a rollout ended there."""
    stride, gamma = settings["num_envs"], settings["gamma"]
    n, count = min(settings["n_steps"], settings["rollout_steps"]), len(old["rewards"])
    rewards, discounts, led_to = old["rewards"].astype(np.float64), old["discounts"], old["next_observations"]
    spans = np.ones(count, int)
    for step in reversed(range(count - stride)):
        after, beyond = step + stride, step + n * stride
        same_end = (led_to[step] == led_to[after]).all() and math.isclose(
            discounts[step], gamma * discounts[after], rel_tol=1e-5
        )
        goes_beyond = beyond < count and (led_to[step] == old["observations"][beyond]).all()
        if same_end and spans[after] < n:
            spans[step] = spans[after] + 1
        elif spans[after] == n and goes_beyond and math.isclose(discounts[step], gamma**n, rel_tol=1e-5):
            spans[step] = n
        rewards[step] -= sum(gamma**k * rewards[step + k * stride] for k in range(1, spans[step]))
    return rewards.astype(np.float32), spans == 1


def _progress(header: dict[str, Any]) -> dict[str, Any]:
    ledger = header["ledger"]
    episodes = {
        "open": [{"cohort": int(began), "total": total, "length": int(age)} for began, total, age in ledger["open"]],
        "waiting": {
            update: dict(zip(("count", "returns", "squared_returns", "lengths"), sums))
            for update, sums in ledger["waiting"].items()
        },
        "recent": ledger["recent"],
        "longest": ledger["longest"],
        "figure_names": [],
    }
    # The best's step was not kept, and its score came from training. It is scored anew against the next candidate.
    best = None if header["best_return"] is None else {"steps": 0}
    return {"updates": header["updates"], "lines": header["lines"], "episodes": episodes, "schedule": {}, "best": best}


def _with_shapes(space: dict[str, Any]) -> dict[str, Any]:
    if space["kind"] == "Dict":
        return space | {"parts": [[key, _with_shapes(part)] for key, part in space["parts"]]}
    if space["kind"] == "Tuple":
        return space | {"parts": [_with_shapes(part) for part in space["parts"]]}
    return space | {"shape": np.shape(space["low"])} if space["kind"] == "Box" and "shape" not in space else space


def _number(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32)
