"""What a function's arguments mean, and the ways in which it might want them."""

import contextlib
import inspect
import io
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from policygrad.diagnostics.check.faults import Case
from policygrad.errors import BadInput

# Each role's usual names, without a plural s or a suffix such as _buf.
NAMES = {
    "rewards": "reward rew r rt rwd",
    "values": "value val v vt vpred valuepred statevalue valueestimate baseline vtm1",
    "next_values": "nextvalue nextval nextv vnext valuenext valuesnext vtp1 nextvpred nextstatevalue nextvaluepred",
    "last_value": "lastvalue lastval lastv vlast finalvalue bootstrapvalue bootstrap bootvalue bootstrapval",
    "terminated": "terminated termination terminal terminate term isterminal isterminated dw",
    "truncated": "truncated truncation truncate trunc timeout timelimit istruncated",
    "dones": "done d isdone end episodeend doneflag",
    "masks": "mask notdone nonterminal notterminal nonterminalmask continue cont alive nextnonterminal",
    "episode_starts": "episodestart start first isfirst new",
    "next_done": "nextdone lastdone finaldone nextepisodestart",
    "discounts": "discountt pcontinue",
    "gamma": "gamma discount discountfactor discountrate g",
    "lam": "lam lambda lmbda lambd lamda lmbd lamb gaelambda gaelam lambdagae lamgae tau gaetau tracedecay gaeparam",
    "length": "numstep nstep t horizon length rolloutlength seqlen",
    "copies": "numenv nenv",
    "device": "device",
}
SUFFIXES = ("buffer", "buf", "batch", "list", "array", "arr", "tensor", "seq")
SCALAR_ROLES = ("gamma", "lam", "length", "copies", "device")


class Signature:
    """`mapping` gives a role, or any other fixed value, to the arguments whose names do not tell."""

    def __init__(self, function: Callable[..., Any], mapping: Mapping[str, Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "the function")
        self.parameters = {
            name: parameter
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        if unknown := mapping.keys() - self.parameters.keys():
            raise BadInput(
                f"{self.name} has no argument {', '.join(sorted(unknown))}. It has {', '.join(self.parameters)}."
            )
        self.fixed = {name: value for name, value in mapping.items() if not (isinstance(value, str) and value in NAMES)}
        roles = {name: mapping.get(name) or _role(name) for name in self.parameters if name not in self.fixed}
        required = [name for name in roles if self.parameters[name].default is inspect.Parameter.empty]
        if unclear := [name for name in required if roles[name] is None]:
            options = " ".join(f"--map {name}=ROLE" for name in unclear)
            raise BadInput(
                f"Cannot tell what {self.name} means by {', '.join(unclear)}. Give {options}, or fixed values. "
                f"The roles are {', '.join(NAMES)}."
            )
        self.roles = {name: role for name, role in roles.items() if role}
        if self.has("episode_starts") and not self.has("next_done"):  # Stable-Baselines3 calls the last flag `dones`
            self.roles = {name: "next_done" if role == "dones" else role for name, role in self.roles.items()}
        if not (self.has("rewards") and self.has("values")):
            raise BadInput(f"{self.name} needs rewards and values. Name them with --map NAME=rewards and NAME=values.")

    def has(self, *roles: str) -> bool:
        return any(role in self.roles.values() for role in roles)

    @property
    def end_letters(self) -> str:
        """The kinds of end that its arguments can express, as in `Case.of`."""
        either = self.has("dones", "masks", "episode_starts", "discounts")
        if self.has("terminated") + self.has("truncated") + either >= 2:
            return ".ELB" if self.has("terminated") and self.has("truncated") else ".EL"
        return ".E" if either or self.has("terminated") else "."


@dataclass(frozen=True)
class Convention:
    signature: Signature
    layout: str
    kind: str
    flag_type: type
    extra_value: bool
    """Whether `values` ends with the bootstrap value."""
    every_next_value: bool
    """Whether a next value comes for every step, and not just for the last."""
    flags: str
    """Whether `dones` and `masks` mark `ends`, `terminations` alone, `starts`, or starts with one `extra` entry.

    With `final`, the function takes one episode, and each flag is a single bool about its last step.
    """

    @classmethod
    def all_for(cls, signature: Signature) -> Iterator["Convention"]:
        """The likeliest first. A name never changes its meaning, or a fault could pass for a convention."""
        has = signature.has
        kinds = [
            "NumPy",
            *(kind for kind, module in (("PyTorch", "torch"), ("JAX", "jax")) if module in sys.modules),
            "list",
        ]
        extra = [False, True] if has("next_values", "last_value") else [True, False]
        every = [True, False] if has("next_values") and not has("last_value") else [has("next_values")]
        flags = ["starts"] if has("next_done") else ["ends", "extra"]
        if has("truncated") and not has("terminated"):  # beside a flag for time limits, `dones` means true ends
            flags.insert(has("next_done"), "terminations")
        layouts = ["(time,)", "(time, 1)", "(1, time)"]
        for way in itertools.product(layouts, kinds, (float, bool), extra, every, flags):
            yield cls(signature, *way)
        if has("dones", "masks", "terminated") and not has("next_done", "episode_starts"):
            for way in itertools.product(layouts[:1], kinds, (bool,), extra, every, ["final"]):
                yield cls(signature, *way)

    def can_express(self, case: Case) -> bool:
        return self.flags != "final" or not (case.terminated | case.truncated)[:-1].any()

    @property
    def plainer(self) -> list["Convention"]:
        """Arrays of an unusual length are tried only if the usual one fails, since a spare entry can hide a fault."""
        usual = not self.signature.has("next_values", "last_value")
        plainer = [
            replace(self, extra_value=usual),
            replace(self, flags="ends" if self.flags == "extra" else self.flags),
        ]
        return [convention for convention in plainer if convention != self]

    def __str__(self) -> str:
        has, parts = self.signature.has, [f"{self.kind} inputs of shape {self.layout}"]
        if self.every_next_value:
            parts.append("a next value for every step")
        elif self.extra_value:
            parts.append("values has one more entry than rewards")
        else:
            parts.append("one last value" if has("last_value", "next_values") else "no bootstrap value")
        if self.flags == "final":
            parts.append("one episode, with a single flag for how it ended")
        elif len(self.signature.end_letters) > 2:
            parts.append("termination and time limits kept apart")
        elif has("episode_starts") or self.flags in ("starts", "extra"):
            parts.append("flags mark where episodes start")
        elif self.signature.end_letters == ".E":
            parts.append(
                "masks are 0 where episodes end" if has("masks", "discounts") else "flags mark where episodes end"
            )
        return "; ".join(parts)

    def arguments(self, case: Case) -> dict[str, Any]:
        ended = case.terminated | case.truncated
        starts = np.append(False, ended)
        marks = {"ends": ended, "starts": starts[:-1], "extra": starts}.get(self.flags, case.terminated)
        by_role: dict[str, Any] = {
            "rewards": case.rewards,
            "values": np.append(case.values, case.next_values[-1]) if self.extra_value else case.values,
            "next_values": case.next_values if self.every_next_value else case.next_values[-1],
            "last_value": case.next_values[-1],
            "terminated": (np.append(False, case.terminated[:-1]) if self.flags == "starts" else case.terminated),
            "truncated": case.truncated,
            "dones": marks,
            "masks": ~marks,
            "episode_starts": starts if self.flags == "extra" else starts[:-1],
            "next_done": ended[-1],
            "discounts": case.gamma * ~marks,
        }
        if self.flags == "final":
            by_role |= {role: by_role[role][-1] for role in ("terminated", "truncated", "dones", "masks")}
        by_role |= zip(SCALAR_ROLES, (case.gamma, case.lam, len(ended), 1, "cpu"))
        return {name: by_role[role] for name, role in self.signature.roles.items()}

    def call(self, case: Case) -> list[np.ndarray]:
        """The function's outputs that have one number per step."""
        roles, parameters = self.signature.roles, self.signature.parameters
        given = {
            name: value if roles[name] in SCALAR_ROLES else self._convert(np.array(value))
            for name, value in self.arguments(case).items()
        } | self.signature.fixed
        positional = [given.pop(name, p.default) for name, p in parameters.items() if p.kind == p.POSITIONAL_ONLY]
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            result = self.signature.function(*positional, **given)
        steps = len(case.rewards)
        if isinstance(result, Mapping):
            result = tuple(result.values())
        elif not isinstance(result, tuple) and len(_numbers(result)) in (steps, steps + 1):
            result = (result,)
        outputs = [numbers[:steps] for part in result if len(numbers := _numbers(part)) in (steps, steps + 1)]
        if not outputs:
            raise TypeError("it returned nothing with one number per step")
        return outputs

    def _convert(self, array: np.ndarray) -> Any:
        array = array.astype(self.flag_type) if array.dtype == bool else array
        if self.layout != "(time,)":
            array = array.reshape((1,) if array.ndim == 0 else (-1, 1) if self.layout == "(time, 1)" else (1, -1))
        if self.kind == "PyTorch":
            return sys.modules["torch"].tensor(array.astype(np.float32) if array.dtype == float else array)
        if self.kind == "JAX":
            return sys.modules["jax"].numpy.asarray(array)
        return array.tolist() if self.kind == "list" else array[()]


def _role(name: str) -> str | None:
    word = name.lower().replace("_", "")
    word = next((word.removesuffix(suffix) for suffix in SUFFIXES if word.endswith(suffix)), word)
    if word == "discounts":
        return word
    return next((role for role, names in NAMES.items() if {word, word.removesuffix("s")} & set(names.split())), None)


def _numbers(value: Any) -> np.ndarray:
    if hasattr(value, "tolist"):
        return np.array(value.tolist(), float).ravel()
    if isinstance(value, int | float):
        return np.array([value], float)
    if value is None or isinstance(value, str | Mapping):
        return np.zeros(0)
    return np.concatenate([np.zeros(0), *map(_numbers, value)])
