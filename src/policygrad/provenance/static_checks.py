"""Whether a name in a file is an environment, judged from the text alone, since importing the file would run it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from policygrad.provenance import source_files

BASES = {"Env", "JaxEnv", "VectorEnv", "Wrapper", "ObservationWrapper", "ActionWrapper", "RewardWrapper"}
BASES |= {"SyncVectorEnv", "AsyncVectorEnv", "VectorWrapper", "Environment"}
MAKERS = {"make", "make_vec"}
LIBRARIES = {"gymnasium", "gymnax", "policygrad"}
MAX_DEPTH, MAX_NAMES = 8, 200


def is_environment(file: Path, name: str) -> bool:
    """True for an environment's class, a function that makes one, or an id that the file registers."""
    if name.isidentifier() and any(_definitions(file, name)):
        return _makes_environment(file, name, set())
    return _registers(file) and (not name.isidentifier() or name in source_files.texts(source_files.syntax(file)))


def is_class(file: Path, name: str, depth: int = MAX_DEPTH) -> bool:
    return depth > 0 and any(
        isinstance(found, ast.ClassDef) or (isinstance(found, tuple) and is_class(*found, depth - 1))
        for found in _definitions(file, name)
    )


def is_function(file: Path, name: str, parameters: int) -> bool:
    """True if the file defines something of that name that can be called with so many arguments."""
    for found in _definitions(file, name):
        if isinstance(found, ast.FunctionDef):
            count = len(found.args.posonlyargs + found.args.args)
            return count - len(found.args.defaults) <= parameters <= count
    return False


def holders(file: Path, name: str, depth: int = MAX_DEPTH) -> list[Path]:
    """The file, if it defines, imports or registers the name, and those that it imports it from."""
    found = list(_definitions(file, name)) if depth else []
    origins = [holder for each in found if isinstance(each, tuple) for holder in holders(*each, depth - 1)]
    is_own = any(not isinstance(each, tuple) for each in found) or (not found and is_environment(file, name))
    return [file, *origins] if is_own or origins else []


def _makes_environment(file: Path, name: str, seen: set[tuple[Path, str]]) -> bool:
    if (file, name) in seen or len(seen) > MAX_NAMES:
        return False
    seen.add((file, name))
    for found in _definitions(file, name):
        if isinstance(found, tuple):
            if _makes_environment(*found, seen):
                return True
            continue
        if isinstance(found, ast.ClassDef):
            methods = {getattr(member, "name", "") for member in found.body}
            if methods >= {"reset", "step"} or methods >= {"reset_env", "step_env"}:
                return True
            leads = found.bases
        elif isinstance(found, ast.FunctionDef):
            leads = list(_returned(found))
        else:
            leads = [found]
        mentions = (
            node for lead in leads for node in source_files.nodes(lead) if isinstance(node, ast.Name | ast.Attribute)
        )
        if any(_refers_to_environment(file, ast.unparse(mention), seen) for mention in mentions):
            return True
    return False


def _returned(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """The expressions that a function returns, and those that it assigns to the variables in them."""
    results = [node.value for node in source_files.nodes(function) if isinstance(node, ast.Return) and node.value]
    assignments = [node for node in source_files.nodes(function) if isinstance(node, ast.Assign)]
    while results:
        yield (result := results.pop())
        feeding = [
            node for node in assignments if source_files.words(node.targets[0]) & source_files.words(result) - {""}
        ]
        assignments = [node for node in assignments if node not in feeding]
        results += [node.value for node in feeding]


def _refers_to_environment(file: Path, dotted: str, seen: set[tuple[Path, str]]) -> bool:
    first, *rest = dotted.split(".")
    for dots, origin in _origins(file, first):
        *module, last = *origin.split("."), *rest
        if not dots and module and module[0] in LIBRARIES and (last in BASES | MAKERS or "wrappers" in module):
            return True
        if rest and (other := _module_file(file, dots, ".".join(module))) and _makes_environment(other, last, seen):
            return True
    return not rest and _makes_environment(file, first, seen)


def _definitions(file: Path, name: str) -> Iterator[ast.ClassDef | ast.FunctionDef | ast.expr | tuple[Path, str]]:
    """What a file binds to a name: a definition, an expression, or a name in another file."""
    for statement in source_files.syntax(file).body:
        for node in [statement] if hasattr(statement, "name") else source_files.nodes(statement):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                yield node
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                yield node.value
    for dots, origin in _origins(file, name):
        module, _, member = origin.rpartition(".")
        if other := _module_file(file, dots, module):
            yield other, member


def _origins(file: Path, name: str) -> Iterator[tuple[int, str]]:
    """The full names that a file may have imported as `name`."""
    for node in source_files.nodes(source_files.syntax(file)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) in (name, "*"):
                yield node.level, f"{node.module or ''}.{name if alias.name == '*' else alias.name}".lstrip(".")
            elif isinstance(node, ast.Import) and (alias.asname or alias.name.partition(".")[0]) == name:
                yield 0, alias.name if alias.asname else name


def _module_file(importer: Path, dots: int, module: str) -> Path | None:
    if dots:
        return source_files.find_module(module or "__init__", importer.parents[dots - 1 : dots])
    return source_files.find_module(module, [*source_files.home_folders(importer), *source_files.import_path()])


def _registers(file: Path, depth: int = 2) -> bool:
    imported = list(source_files.imports(file))
    uses_gymnasium = any(name.startswith("gymnasium") for _, name in imported)
    if uses_gymnasium and "register" in source_files.words(source_files.syntax(file)):
        return True
    names = {(dots, part) for dots, name in imported if depth for part in (name, name.rpartition(".")[0])}
    others = {_module_file(file, dots, name) for dots, name in names} - {file}
    return any(other and other.is_relative_to(file.parent) and _registers(other, depth - 1) for other in others)
