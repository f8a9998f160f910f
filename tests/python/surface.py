"""All that a program may rely on, one fact to a line. A later version may only add lines.

Run as a script, on the simulator, it prints them for the mrcudapy that is installed. It takes the
name of a part, and that version's source folder.
"""

import argparse
import ast
import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import mrcudapy as mr
from mrcudapy import _core
from mrcudapy.cli import parser
from support import TESTS, changed_gpus, run_command, saved_machine

PACKAGE = Path(mr.__file__).parent
SOURCE = TESTS.parent
JSON_TYPES = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "a boolean",
    int: "a number",
    float: "a number",
}


class Incidental(str):
    """A fact that keeps an earlier promise, but is not recorded as a new one."""


def calls(name, positional, required, keywords=(), required_keywords=()):
    """Each number of positional arguments that a function takes, and each keyword."""
    for count in range(required, len(positional) + 1):
        yield f"{name}({', '.join([*positional[:count], *(f'{k}=' for k in required_keywords)])})"
    for keyword in keywords:
        yield f"{name} takes {keyword}="


def stub_function(name, node):
    args = node.args
    positional = ["_"] * len(args.posonlyargs) + [each.arg for each in args.args]
    only = dict(zip((each.arg for each in args.kwonlyargs), args.kw_defaults, strict=True))
    if "NoReturn" in ast.unparse(args):
        return
    yield from calls(
        name,
        positional,
        len(positional) - len(args.defaults),
        [each.arg for each in args.args if each.arg != "self"] + list(only),
        [keyword for keyword, default in only.items() if default is None],
    )
    defaults = dict(zip(positional[::-1], args.defaults[::-1], strict=False)) | only
    yield from (f"{name} has {k}={ast.unparse(v)}" for k, v in defaults.items() if v is not None)
    if args.vararg:
        yield f"{name} takes *args"


def stub_members(prefix, owner, body):
    for node in body:
        if isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(getattr(node, "target", None) or node.targets[0])
        else:
            name = getattr(node, "name", "")
        if not hasattr(owner, name):
            continue
        path, value = f"{prefix}.{name}", getattr(owner, name)
        assert owner is not mr or value is getattr(_core, name), f"the stub is not of {path}"
        yield path
        if isinstance(node, ast.ClassDef):
            bases = {base.__name__ for base in value.__mro__[1:-1]} - {"ReprEnum"}
            yield from (f"{path} is a {base}" for base in bases if base[0].isupper())
            yield from stub_members(path, value, node.body)
        elif isinstance(value, property):
            yield from [f"{path} is writable"] * (value.fset is not None)
        elif isinstance(node, ast.FunctionDef):
            yield from stub_function(path, node)
        elif name == "__match_args__":
            yield from (f"{path}[{i}] is {field}" for i, field in enumerate(value))
        elif name in getattr(owner, "__members__", ()):
            yield f"{path} is {value.value}"


def python_object(path, value):
    yield path
    if callable(value):
        parameters = inspect.signature(value).parameters.values()
        positional = [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        only = [p for p in parameters if p.kind == p.KEYWORD_ONLY]
        yield from calls(
            path,
            [p.name for p in positional],
            sum(p.default is p.empty for p in positional),
            [p.name for p in positional + only],
            [p.name for p in only if p.default is p.empty],
        )
        yield from (
            f"{path} has {p.name}={p.default!r}" for p in parameters if p.default is not p.empty
        )
    if dataclasses.is_dataclass(value):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(value))
    if inspect.isclass(value):
        for name, member in vars(value).items():
            if not name.startswith("_"):
                yield from python_object(f"{path}.{name}", member)


def python():
    from mrcudapy import cluster
    from mrcudapy.cluster import on_dask

    yield from stub_members("mrcudapy", mr, ast.parse((PACKAGE / "_core.pyi").read_text()).body)
    for name in [*cluster.__all__, "LeaseGpu", "gather", "worker_gpu"]:
        yield from python_object(f"mrcudapy.cluster.{name}", getattr(cluster, name))
    for module in (mr, cluster):
        yield from (f"{module.__name__} exports {name}" for name in module.__all__)
    # Dask sends these by name, to workers that may run another version.
    for sent in (on_dask.capture_here, cluster.LeaseGpu, cluster.worker_gpu):
        yield f"{sent.__module__}.{sent.__qualname__}"
    yield from python_object("mrcudapy.cluster.on_dask.capture_here", on_dask.capture_here)
    yield from (f"mrcudapy.cluster.LeaseGpu.{name}" for name in vars(cluster.LeaseGpu()))


def cpp_members(prefix, parent):
    fields = 0
    for cursor in parent.get_children():
        kind, path = cursor.kind.name, f"{prefix}{cursor.spelling}"
        if cursor.access_specifier.name in ("PRIVATE", "PROTECTED") or "detail" in path:
            continue
        if kind in ("FUNCTION_DECL", "CXX_METHOD", "CONSTRUCTOR", "FUNCTION_TEMPLATE"):
            parameters = [c for c in cursor.get_children() if c.kind.name == "PARM_DECL"]
            types = [each.type.spelling for each in parameters]
            required = sum("=" not in [t.spelling for t in p.get_tokens()] for p in parameters)
            ending = f"{' const' * cursor.is_const_method()} -> {cursor.result_type.spelling}"
            if not cursor.is_deleted_method() and "detail::" not in f"{types}{ending}":
                yield from (call + ending for call in calls(path, types, required))
        elif kind == "FIELD_DECL":
            yield f"{path} is member {fields}, {cursor.type.spelling}"
            fields += 1
        elif kind == "ENUM_CONSTANT_DECL":
            yield f"{path} is {cursor.enum_value}"
        elif kind == "CXX_BASE_SPECIFIER":
            yield f"{prefix[:-2]} is a {cursor.type.spelling}"
        elif kind in ("TYPE_ALIAS_DECL", "VAR_DECL", "CONVERSION_FUNCTION"):
            yield path
        elif kind in ("CLASS_DECL", "STRUCT_DECL", "ENUM_DECL", "CLASS_TEMPLATE", "NAMESPACE"):
            yield path
            yield from cpp_members(f"{path}::", cursor)


def cpp_names(prefix, parent):
    """Each name of a namespace, and its file. A forward declaration does not count."""
    for cursor in parent.get_children():
        kind, path = cursor.kind.name, f"{prefix}{cursor.spelling}"
        if kind == "NAMESPACE":
            yield from cpp_names(f"{path}::", cursor)
        elif "detail" not in path and (kind.startswith("FUNCTION") or cursor.is_definition()):
            yield path, Path(cursor.location.file.name)


def included(header, folder):
    for name in re.findall(r'^#include "(.*\.hpp)"', header.read_text(), re.MULTILINE):
        yield folder / name
        yield from included(folder / name, folder)


def cpp():
    import pybind11
    from clang import cindex

    builtin = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
    folder = PACKAGE / "include"
    others = (builtin, pybind11.get_include(), sysconfig.get_path("include"))
    headers = {path: f"<{path.relative_to(folder)}>" for path in sorted(folder.rglob("*.hpp"))}
    unit = cindex.Index.create().parse(
        "all.cpp",
        ["-std=c++20", f"-I{folder}", *(f"-isystem{each}" for each in others)],
        [("all.cpp", "".join(f"#include {name}\n" for name in headers.values()))],
    )
    assert [str(each) for each in unit.diagnostics if each.severity >= each.Error] == []
    names = []
    for cursor in unit.cursor.get_children():
        if cursor.spelling == "mrcudapy":
            yield from cpp_members("", cursor)
            names += cpp_names("", cursor)
    for path, header in headers.items():
        yield header
        casters = re.findall(r"struct (type_caster<.*?>)", path.read_text())
        yield from (f"{header} gives {caster}" for caster in casters)
        reached = set(included(path, folder))
        for name, file in names:
            if file == path or (file in reached and path.name == "mrcudapy.hpp"):
                yield f"{header} gives {name}"
            elif file in reached:
                yield Incidental(f"{header} gives {name}")


def ids():
    """Those that the manual lists and the rules spell. Any finding can be a difference too."""
    rules = "".join(
        text
        for files, marker in [
            (SOURCE.glob("cpp/src/*/*.cpp"), "Severity"),
            (PACKAGE.glob("cluster/*.py"), "Difference("),
        ]
        for text in map(Path.read_text, files)
        if marker in text
    )
    for kind, pages in [
        ("finding", ["diagnosis.md", "health.md", "code.md"]),
        ("difference", ["cluster.md"]),
    ]:
        paths = [SOURCE / "docs" / page for page in pages]
        manual = "".join(path.read_text() for path in paths if path.exists())
        cells = re.findall(
            r"\| (`[^|]*) \| (?:error|warning|info|[A-Z][^|]*\|$)", manual, re.MULTILINE
        )
        yield from (
            f"{kind} {name}"
            for name in re.findall(r"`(\w+)`", "".join(cells))
            if f'"{name}"' in rules
        )


def flags(grammar=None):
    grammar = grammar or parser.build()
    yield grammar.prog
    for action in grammar._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
            continue
        for flag in action.option_strings or [action.metavar or action.dest]:
            kind = "" if action.nargs == 0 else f" takes {action.nargs or 1}"
            yield f"{grammar.prog} {flag}{kind}"
            yield from (f"{grammar.prog} {flag} {choice}" for choice in action.choices or ())
            if action.default not in (None, argparse.SUPPRESS):
                yield f"{grammar.prog} {flag} defaults to {action.default!r}"


def keys(path, value):
    if value is not None:
        yield f"{path} is {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{re.sub('^GPU-.*', 'UUID', key)}"
            yield inner
            yield from keys(inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)


def json_keys():
    """From a machine and a snapshot that, between them, fill every list."""
    saved = TESTS / "python" / "data" / "snapshot_1.0.json"
    with tempfile.TemporaryDirectory() as folder:
        machine, odd = Path(folder, "machine.json"), Path(folder, "odd.json")
        gpus = changed_gpus("prohibited", {0: {"processes": [7]}, 1: {"lost": True}})
        machine.write_text(json.dumps({"base": "prohibited", "gpus": gpus}))
        os.environ.update(SIMULATOR_MACHINE=str(machine), MRCUDAPY_LOCK_DIR=folder)  # For 0.1.
        if "MRCUDAPY_MACHINE" in os.environ:
            os.environ["MRCUDAPY_MACHINE"] = saved_machine("prohibited", gpus=gpus)
        mr.capture().save(odd)
        with mr.lease():
            for status, *command in [
                (0,),
                (0, "--from", saved),
                (0, "show", "--from", saved),
                (0, "topo"),
                (1, "doctor"),
                (0, "snapshot"),
                (0, "snapshot", "--from", saved),
                (0, "pick", "--from", saved),
                (1, "pick", "--idle", "-n", 3),
                (0, "bench", "--from", saved),
                (0, "verify", "--from", saved),
                (1, "fleet", saved, odd, "--expect", "absent"),
            ]:
                name = command[0] if command and command[0] != "--from" else "report"
                output = run_command(*command, "--json", status=status).stdout
                yield from keys(f"{name} ", json.loads(output))


PARTS = {"python": python, "cpp": cpp, "flags": flags, "ids": ids, "json": json_keys}

if __name__ == "__main__":
    SOURCE = Path(sys.argv[2])
    facts = {fact for fact in PARTS[sys.argv[1]]() if not isinstance(fact, Incidental)}
    print(*sorted(facts), sep="\n")
