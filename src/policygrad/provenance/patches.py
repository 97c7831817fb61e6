"""Constants and methods that were replaced after their module was imported, and so show in no file."""

import ast
import collections
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from policygrad.provenance import source_files
from policygrad.provenance.importing import file_of

CLASSIC_CONTROL = "gymnasium.envs.classic_control"


class Patch(NamedTuple):
    module: str
    path: tuple[str, ...]
    """The name within the module, after that of its class if it has one."""
    value: Any

    def apply(self) -> None:
        """Do the same in a child process, which imports the module as its file has it."""
        owner = functools.reduce(getattr, self.path[:-1], importlib.import_module(self.module))
        setattr(owner, self.path[-1], self.value)


def against_text(modules: Mapping[str, Path]) -> list[Patch]:
    """Most modules cannot safely run twice, so they are compared with what their text spells out."""
    patches = []
    for name, file in modules.items():
        if file_of(sys.modules.get(name)) == file:
            tree = source_files.syntax(file)
            changed = _unlike_text(tree.body, sys.modules[name], name)
            variables = _variables(tree)
            patches += [Patch(name, path, value) for path, value in changed if path[-1] not in variables]
    return patches


def in_entry_point(spec: EnvSpec) -> list[Patch]:
    """What was patched in the installed module behind an id. Those with a compiled twin get the full comparison."""
    module = spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else ""
    if module.startswith(f"{CLASSIC_CONTROL}."):
        return _against_second_import(module) + _against_second_import(f"{CLASSIC_CONTROL}.utils")
    file = file_of(sys.modules.get(module))
    return against_text({module: file}) if file and source_files.is_installed(file) else []


def _against_second_import(module: str) -> list[Patch]:
    """Compares a module with a second import of itself, which must be harmless."""
    live = importlib.import_module(module)
    return [Patch(module, path, value) for path, value in _unlike(live, _pristine(module), module)]


@functools.cache
def _pristine(module: str) -> Any:
    spec = importlib.util.find_spec(module)
    assert spec and spec.loader
    fresh = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(fresh)
    return fresh


def _unlike(live: Any, pristine: Any, module: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in vars(live).items():
        original = vars(pristine).get(name)
        if value is original or (name.startswith("__") and not isinstance(value, FunctionType)):
            continue
        if isinstance(value, type) and isinstance(original, type) and value.__module__ == module:
            yield from (((name, *path), member) for path, member in _unlike(value, original, module))
        elif _essence(value) != _essence(original):
            yield (name,), value


def _essence(value: Any) -> Any:
    return (value.__code__, value.__defaults__, value.__kwdefaults__) if type(value) is FunctionType else repr(value)


def _unlike_text(body: list[ast.stmt], live: Any, module: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    members = getattr(live, "__dict__", {})
    for statement in body:
        if isinstance(statement, ast.ClassDef) and type(members.get(statement.name)).__name__ != "EnumType":
            inside = _unlike_text(statement.body, members.get(statement.name), module)
            yield from (((statement.name, *path), value) for path, value in inside)
        elif isinstance(statement, ast.FunctionDef) and not statement.decorator_list:
            value = members.get(statement.name)
            if isinstance(value, FunctionType) and value.__module__ != module:
                yield (statement.name,), value
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            for name, written in _literals(target, statement.value):
                # An empty container is there to be filled, and a descriptor stands for a field's default.
                is_constant = name in members and written not in ([], {}) and not hasattr(members[name], "__get__")
                if is_constant and repr(members[name]) != repr(written):
                    yield (name,), members[name]


def _literals(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, Any]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts):
            yield from _literals(*pair)
    elif isinstance(target, ast.Name):
        try:
            yield target.id, ast.literal_eval(value)
        except (ValueError, TypeError):
            return


def _variables(tree: ast.Module) -> set[str]:
    """Names that the module's own code changes, such as a counter. Those are its state, and no patch."""
    changed = {name for node in source_files.nodes(tree) if isinstance(node, ast.Global) for name in node.names}
    for node in source_files.nodes(tree):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            owner = ast.unparse(node.value)
            if owner != "self":
                changed.add(node.attr if isinstance(node, ast.Attribute) else owner.rpartition(".")[2])
    top_level = (node for part in tree.body if not hasattr(part, "name") for node in source_files.nodes(part))
    stores = collections.Counter(n.id for n in top_level if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return changed | {name for name, count in stores.items() if count > 1}
