"""Run the function on probes, and explain what comes back."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policygrad.diagnostics.check.conventions import Convention, Signature
from policygrad.diagnostics.check.faults import FAULTS, OTHER_FAULTS, Case, probes, readings, small_cases
from policygrad.diagnostics.check.sensitivity import faults_by_behaviour
from policygrad.errors import BadInput, describe

MOST_FAULTS = 3
Outputs = list[list[np.ndarray]]


@dataclass(frozen=True)
class Fault:
    id: str
    explanation: str
    example: dict[str, Any]
    """The smallest failing `input`, what the function `got`, and what was `expected`."""

    def __str__(self) -> str:
        shown = self.example | {"input": ", ".join(f"{name}={value}" for name, value in self.example["input"].items())}
        return f"{self.id}: {self.explanation}" + "".join(f"\n  {key + ':':10}{text}" for key, text in shown.items())


@dataclass(frozen=True)
class Verdict:
    convention: str
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"Convention: {self.convention}.", *map(str, self.faults), *(f"Note: {note}" for note in self.notes)]
        return "\n".join([*lines, *(["No fault found."] if self.ok else [])])


def check_gae(
    function: Callable[..., Any], mapping: Mapping[str, Any] | None = None, gamma: float = 0.99, lam: float = 0.95
) -> Verdict:
    """`gamma` and `lam` are the values that the function uses, where it does not take them as arguments."""
    signature = Signature(function, mapping or {})
    other = 0.9 if signature.has("gamma", "discounts") else gamma, 0.7 if signature.has("lam") else lam
    attempts: list[tuple[Convention, list[Case], Outputs]] = []
    callable_ways: set[Convention] = set()
    errors = []
    for convention in Convention.all_for(signature):
        if callable_ways.intersection(convention.plainer):
            callable_ways.add(convention)
            continue
        cases = probes(signature.end_letters, convention.every_next_value, [other, other, (gamma, lam)])
        cases = list(filter(convention.can_express, cases))
        outputs: Outputs = []
        try:
            outputs.extend(convention.call(case) for case in cases)
        except Exception as error:
            errors.append((-len(outputs), describe(error)))
            continue
        if convention.flags == "final" and not _heeds_its_flag(convention, cases[0]):
            continue  # a function that ignores its flags takes any shape of them
        callable_ways.add(convention)
        if names := _explain(cases, outputs, ()):
            return _verdict(convention, (), names, gamma, lam)
        if not any(
            _same(outputs, seen) and convention.every_next_value == c.every_next_value for c, _, seen in attempts
        ):
            attempts.append((convention, cases, outputs))
    if not attempts:
        raise BadInput(f"Cannot call {signature.name}: {min(errors, key=lambda e: e[0])[1]}. Check it, or use --map.")

    for count in range(1, MOST_FAULTS + 1):
        for (convention, cases, outputs), faults in itertools.product(attempts, itertools.combinations(FAULTS, count)):
            if names := _explain(cases, outputs, faults):
                return _verdict(convention, faults, names, gamma, lam)
    return _unexplained(*attempts[0], gamma, lam)


def _heeds_its_flag(convention: Convention, case: Case) -> bool:
    ended = case._replace(terminated=np.arange(len(case.rewards)) == len(case.rewards) - 1)
    return not _same([convention.call(case)], [convention.call(ended)])


def _explain(cases: list[Case], outputs: Outputs, faults: Collection[str]) -> list[str] | None:
    """A name for each output, if a function with these faults would give them on every probe."""
    possible: list[list[str]] | None = None
    for case, got in zip(cases, outputs):
        expected = readings(case, faults)
        possible = [
            [name for name in names if _close(output, expected[name])]
            for output, names in zip(got, possible or itertools.repeat(list(expected)))
        ]
        if not all(possible):
            return None
    names = [fitting[0] for fitting in possible or []]
    return names if any("advantages" in name or "returns" in name for name in names) else None


def _verdict(convention: Convention, ids: tuple[str, ...], names: list[str], gamma: float, lam: float) -> Verdict:
    signature, notes = convention.signature, []
    if signature.end_letters == ".":
        notes.append("It takes no end flags, so it is right only within one episode.")
        if ids == ("drops_last_value",) and not signature.has("last_value", "next_values"):
            ids, notes = (), ["It takes no end flags or last value, so it is right only for one terminated episode."]
    elif signature.end_letters == ".E":
        notes.append(
            "One flag cannot tell a time limit from a true end. Where episodes are cut off, add gamma times the final "
            "observation's value to that step's reward."
        )
    faults = []
    for fault in ids:
        rest = [other for other in ids if other != fault]

        def shows(case: Case, rest: list[str] = rest) -> bool:
            both, without = readings(case, ids), readings(case, rest)
            return not all(_close(both[name], without.get(name, without.get("returns"))) for name in names)

        faults.append(Fault(fault, FAULTS[fault], _example(convention, names, shows, gamma, lam)))
    if not ids and _rounds(convention, gamma, lam):
        notes.append(OTHER_FAULTS["rounds_to_integers"])
    return Verdict(f"{convention}; it returns {' and '.join(name.split(',')[0] for name in names)}", faults, notes)


def _unexplained(convention: Convention, cases: list[Case], outputs: Outputs, gamma: float, lam: float) -> Verdict:
    expected = readings(cases[0])
    names = [
        min(("advantages", "returns"), key=lambda name: abs(output - expected[name]).sum()) for output in outputs[0]
    ]
    letters = "." if convention.flags == "final" else convention.signature.end_letters
    ids: list[str] = []
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        ids = faults_by_behaviour(
            lambda case: convention.call(case)[0], letters, convention.every_next_value, gamma, lam
        )
    if not convention.signature.has("last_value", "next_values") and not convention.extra_value and letters == ".":
        ids = [fault for fault in ids if fault != "drops_last_value"]  # it takes one whole episode
    faults = []
    for fault in ids or ["wrong_values"]:

        def shows(case: Case, fault: str = fault) -> bool:
            return fault not in FAULTS or not _close(
                readings(case, [fault])["advantages"], readings(case)["advantages"]
            )

        faults.append(Fault(fault, (FAULTS | OTHER_FAULTS)[fault], _example(convention, names, shows, gamma, lam)))
    assumed = [
        f"{name} {value}" for name, value in (("gamma", gamma), ("lam", lam)) if not convention.signature.has(name)
    ]
    notes = [f"This assumes {' and '.join(assumed)}. Give --gamma and --lam if it uses others."] if assumed else []
    return Verdict(str(convention), faults, notes)


def _example(
    convention: Convention, names: list[str], shows: Callable[[Case], bool], gamma: float, lam: float
) -> dict[str, Any]:
    shape = convention.signature.end_letters, convention.every_next_value
    for case in filter(shows, itertools.chain(small_cases(*shape, gamma, lam), probes(*shape, [(gamma, lam)]))):
        if not convention.can_express(case):
            continue
        right = readings(case)
        with contextlib.suppress(Exception):  # it may well need more than one step
            for name, got in zip(names, convention.call(case)):
                expected = right.get(name, right["returns"])
                if np.isfinite(got).all() and not _close(got, expected):
                    inputs = {key: np.asarray(value).tolist() for key, value in convention.arguments(case).items()}
                    shown = {"got": got.round(6).tolist(), "expected": expected.round(6).tolist()}
                    return {"input": inputs, "output": name.split(",")[0], **shown}
    return {"input": {}, "got": "numbers that are not finite", "expected": "finite numbers"}


def _rounds(convention: Convention, gamma: float, lam: float) -> bool:
    case = probes(".", convention.every_next_value, [(gamma, lam)])[0]
    whole = case.rewards.round()
    with contextlib.suppress(Exception):
        return not _same(*([convention.call(case._replace(rewards=rewards))] for rewards in (whole, whole.astype(int))))
    return False


def _same(first: Outputs, second: Outputs) -> bool:
    return all(len(a) == len(b) and all(map(_close, a, b)) for a, b in zip(first, second))


def _close(got: np.ndarray, expected: Any) -> bool:
    return expected is not None and bool((abs(got - expected) <= 2e-4 * (1 + abs(expected))).all())
