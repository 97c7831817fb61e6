"""The user's code, read without running it: where a module lies, and which files it leads to."""

import ast
import functools
import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import all_suffixes
from pathlib import Path

ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")
IMPORTS_BY_NAME = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module"}
_unparse = functools.lru_cache(maxsize=4096)(ast.unparse)


@functools.cache
def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python, to policygrad or to an installed package. The rest is the user's code."""
    homes = [sysconfig.get_path("stdlib"), site.getusersitepackages(), str(Path(__file__).parents[1])]
    path = path.resolve()
    in_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_packages or any(path.is_relative_to(Path(home).resolve()) for home in homes)


def import_path() -> list[Path]:
    return [Path(entry).absolute() for entry in sys.path]


def find_module(name: str, folders: Iterable[Path]) -> Path | None:
    """The file that `import name` would run. Unlike `importlib`'s search, this imports no parent package."""
    *packages, last = name.split(".")
    if not all(part.isidentifier() for part in (*packages, last)):
        return None
    for folder in folders:
        stem = os.sep.join((str(folder), *packages, last))  # noqa: PTH118, as a `Path` takes long to make
        for ending in ("/__init__.py", *all_suffixes()):
            if os.path.isfile(stem + ending):  # noqa: PTH113
                return Path(stem + ending).resolve()
    return None


def syntax(file: Path) -> ast.Module:
    """A file's syntax tree, which is empty if it is no valid Python."""
    return _parse(file.read_bytes())


@functools.lru_cache(maxsize=512)
def _parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def source_digest(file: Path) -> str:
    """Of what importing a file would run, whatever its comments, its layout and its main block."""
    text = "\n".join(map(_unparse, _on_import(file))).encode() or file.read_bytes()
    return hashlib.sha256(text).hexdigest()[:16]


def import_time_texts(file: Path) -> set[str]:
    """The texts in a file's assignments outside functions, unless they open something for writing."""
    statements = (part for each in _on_import(file) for part in (each.body if type(each) is ast.ClassDef else [each]))
    found = (texts(each) for each in statements if isinstance(each, ast.Assign | ast.AnnAssign | ast.With))
    return {text for some in found if not some & {"a", "w", "ab", "wb"} for text in some}


def _on_import(file: Path) -> list[ast.stmt]:
    guard = "__name__ == '__main__'"
    return [
        x for x in syntax(file).body if not (isinstance(x, ast.If) and ast.unparse(x.test) == guard and not x.orelse)
    ]


@functools.lru_cache(maxsize=512)
def nodes(tree: ast.AST) -> list[ast.AST]:
    return list(ast.walk(tree))


@functools.lru_cache(maxsize=512)
def texts(tree: ast.AST) -> set[str]:
    return {node.value for node in nodes(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}


@functools.lru_cache(maxsize=512)
def words(tree: ast.AST) -> set[str]:
    """The names and attributes that some code mentions."""
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes(tree)}


def imports(file: Path) -> Iterator[tuple[int, str]]:
    """Every module that a file may import, even inside a function, with the number of dots before its name."""
    tree = syntax(file)
    for node in nodes(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)
    yield from ((0, module) for module in sorted(entry_point_modules(texts(tree))))


def entry_point_modules(texts: Iterable[str]) -> set[str]:
    return {match[1] for text in texts if (match := ENTRY_POINT.fullmatch(text))}


def import_root(file: Path) -> Path:
    """The folder above a file's outermost package. A package with no `__init__.py` shows in how the file imports."""
    depth = 0
    while depth + 1 < len(file.parents) and (file.parents[depth] / "__init__.py").is_file():
        depth += 1
    for dots, name in imports(file):
        depth = max(depth, dots)
        package, _, inside = name.partition(".")
        for height, folder in enumerate(file.parents, start=1):
            is_own = not dots and folder.name == package and find_module(inside.partition(".")[0], [folder])
            if is_own and not find_module(package, [file.parent]):
                depth = max(depth, height)
                break
    return file.parents[min(depth, len(file.parents) - 1)]


def home_folders(file: Path, project: Path | None = None) -> list[Path]:
    """Where a file's own imports are looked for: its package's root, its folder, and the project around it."""
    around = [folder for folder in (project, Path.cwd()) if folder and file.is_relative_to(folder)]
    return list(dict.fromkeys([import_root(file), file.parent, *around[:1]]))


def module_name(file: Path, root: Path) -> str:
    return ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def module_root(name: str, file: Path) -> Path:
    """The folder on the import path under which a file has this name."""
    return file.parents[min(name.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]


def user_modules(file: Path, folders: Sequence[Path]) -> dict[str, Path]:
    """A file and all the user's modules that it leads to, by name."""
    folders = [*folders, *(folder for folder in import_path() if not is_installed(folder))]
    own_name = module_name(file, import_root(file))
    found, waiting, tried = {own_name: file}, [(own_name, file)], {own_name}
    while waiting:
        importer, importer_file = waiting.pop()
        for name in _named_by(importer, importer_file):
            if name in tried or name.partition(".")[0] in sys.stdlib_module_names:
                continue
            tried.add(name)
            if (other := find_module(name, folders)) and not is_installed(other):
                found[name] = other
                waiting.append((name, other))
    return found


def _named_by(module: str, file: Path) -> Iterator[str]:
    """The full names of what a module imports, and of the packages above them."""
    package = module.split(".") if file.stem == "__init__" else module.split(".")[:-1]
    wanted = [(0, module), *imports(file)]
    if words(syntax(file)) & IMPORTS_BY_NAME:  # the name is computed, so it could be any neighbour's
        neighbours = [*file.parent.glob("*.py"), *file.parent.glob("*/*.py")]
        wanted += [(dots, module_name(other, file.parent)) for other in neighbours for dots in (0, 1)]
    for dots, name in wanted:
        parts = (package[: len(package) - dots + 1] if dots else []) + name.split(".")
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))
