"""What a package's Python code shows of its start-up, read as text and never run."""

import ast
import enum
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

OPENS_LIBRARIES = re.compile(rb"CDLL|LoadLibrary|load_nvidia_dynamic_lib")


def parsed(path: Path) -> ast.Module:
    """Code that cannot be read, such as that for a newer Python, shows nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def certain_imports(body: list[ast.stmt], package: str) -> set[str]:
    """The names that these statements import on every path, and cannot do without."""
    names: set[str] = set()
    for node in body:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else None
            module = ".".join(filter(None, [above, node.module]))
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.If):
            names |= certain_imports(node.body, package) & certain_imports(node.orelse, package)
        elif (isinstance(node, ast.With) and "suppress" not in ast.unparse(node.items[0])) or (
            isinstance(node, ast.Try)
            and all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
        ):
            names |= certain_imports(node.body, package)
    return names


def is_named_nearby(stem: Path, top: Path) -> bool:
    """Whether a file beside a module, or the first file of a package above, imports it."""
    above = [folder / "__init__.py" for folder in stem.parents if top in folder.parents]
    for path in filter(Path.is_file, {*above, *stem.parent.glob("*.py")}):
        line = rb"^[ \t]*(?:(?:from|import) [^\n]*)?\b" + re.escape(os.fsencode(stem.name)) + rb"\b"
        if os.fsencode(stem.name) in (text := path.read_bytes()) and re.search(line, text, re.M):
            names = certain_imports(parsed(path).body, "")
            if any(name.rpartition(".")[2] == stem.name for name in names):
                return True
    return False


def roots_of(modules: Iterable[str]) -> dict[str, Path]:
    return {Path(path).name.partition(".")[0]: Path(path).parent for path in modules}


def imported_at_start(
    modules: Iterable[str], wanted: set[str], others: Iterable[str] = ()
) -> set[str]:
    """Those of `wanted` that importing the package must load. Each is a path with no ending.

    Imports are followed into the packages `others` too.
    """
    own = roots_of(modules)
    roots = roots_of(others) | own
    # Following every import of a large package takes seconds, so it is done only with cause.
    wanted = {
        stem
        for stem in wanted
        for top in set(roots.values())
        if top == Path(stem).parent or is_named_nearby(Path(stem), top)
    }
    waiting, seen, found = sorted(own), set(own), set()
    for name in waiting:
        stem = roots[name.partition(".")[0]].joinpath(*name.split("."))
        found |= {str(stem)} & wanted
        if found == wanted:
            break
        is_package = stem.is_dir()
        code = parsed(stem / "__init__.py" if is_package else stem.with_suffix(".py"))
        for each in sorted(
            certain_imports(code.body, name if is_package else name.rpartition(".")[0])
        ):
            parts = each.split(".")
            within = [".".join(parts[: end + 1]) for end in range(len(parts)) if parts[0] in roots]
            waiting += [part for part in within if part not in seen]
            seen.update(within)
    return found


def opened_at_start(modules: Iterable[str], library: str) -> bool:
    """Whether a plain statement of a package's first file opens the library of this name."""
    files = (Path(module, "__init__.py") for module in modules)
    return any(
        re.search(rf"(CDLL|load_library)\(.*['/]{re.escape(library)}'", ast.unparse(node))
        for file in files
        if file.is_file() and os.fsencode(library) in file.read_bytes()
        for node in parsed(file).body
        if isinstance(node, ast.Expr | ast.Assign)
    )


class When(enum.IntEnum):
    """When a package's own code opens a library by its path."""

    NEVER = 0
    ON_REQUEST = 1
    IF_NEEDED = 2
    ALWAYS = 3


def reached(code: ast.Module, start: Iterable[ast.AST], skipped: type | tuple[()]) -> Iterator[str]:
    """The strings in `start`, and in the module's functions that it leads to."""
    functions = {node.name: node for node in code.body if isinstance(node, ast.FunctionDef)}
    waiting = list(start)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and node.id in functions:
            waiting.append(functions.pop(node.id))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if " " not in node.value.strip():
                yield node.value.lower()
        elif not isinstance(node, skipped):
            waiting += ast.iter_child_nodes(node)


def preloading(modules: Iterable[str], stem: str) -> tuple[When, str]:
    """When code in `modules` opens the library lib`stem`, and the function that the user must call.

    Who calls a function is followed only in a package's first file, where those for users are.
    """
    stem, best = stem.lower(), (When.NEVER, "")
    for module in map(Path, modules):
        first = module / "__init__.py" if module.is_dir() else module
        for path in [first, *(each for each in module.rglob("*.py") if each != first)]:
            text = path.read_bytes() if path.is_file() and path.suffix == ".py" else b""
            if (
                not OPENS_LIBRARIES.search(text)
                or stem.encode(errors="replace") not in text.lower()
            ):
                continue
            code = parsed(path)
            run = [node for node in code.body if not isinstance(node, ast.FunctionDef)]
            cases: list[tuple[When, str, Iterator[str]]] = [
                (When.ALWAYS, "", reached(code, run, ast.ExceptHandler)),
                (When.IF_NEEDED, "", reached(code, run if path == first else [code], ())),
            ]
            cases += [
                (When.ON_REQUEST, f"{module.stem}.{node.name}()", reached(code, [node], ()))
                for node in code.body
                if isinstance(node, ast.FunctionDef) and "CDLL" in ast.unparse(node)
            ]
            for when, call, strings in cases:
                if when > best[0] and any(stem in each for each in strings):
                    best = when, call
            if best[0] >= When.IF_NEEDED:
                return best
    return best
