"""What an environment's installer wrote down: its distributions, their files and their needs."""

import contextlib
import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mrcudapy._environments.interpreter import Interpreter

SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
EXTENSION = re.compile(r"\.(abi3|cpython-[\w-]+|pypy[\w-]+)\.so$")
GPU_EXTRA = re.compile(r"cu|gpu")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Claim(NamedTuple):
    """What a RECORD says that a file holds."""

    digest: str
    size: str


class Need(NamedTuple):
    name: str
    extras: str
    """The extras that it asks of that distribution."""
    versions: str
    only_for: str | None
    """The extra of its own that asks for it."""


class Distribution:
    """`importlib.metadata` takes longer to import and to list files than all the rest does."""

    def __init__(self, info: Path) -> None:
        self.info = info
        name, _, version = info.stem.partition("-")
        self.name, self.version = canonical(name), version.partition("-py")[0]

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    def text(self, file: str) -> str:
        try:
            return os.fsdecode((self.info / file).read_bytes())
        except OSError:
            return ""

    @cached_property
    def record(self) -> list[str]:
        return self.text("RECORD").splitlines()

    def claims(self, lines: Iterable[str]) -> Iterator[tuple[str, Claim]]:
        """The paths of its files, for these lines of RECORD."""
        site = str(self.info.parent)
        with contextlib.suppress(csv.Error):
            for row in csv.reader(lines):
                if row and "\0" not in row[0]:
                    path = row[0] if row[0].startswith("/") else f"{site}/{row[0]}"
                    yield os.path.normpath(path), Claim(*[*row[1:], "", ""][:2])

    @property
    def has_record(self) -> bool:
        own = f"{self.info.name}/"
        return any(line.startswith(own) for line in self.record)

    @cached_property
    def libraries(self) -> dict[str, Claim]:
        claims = self.claims(line for line in self.record if ".so" in line)
        return {path: claim for path, claim in claims if SHARED_LIBRARY.search(path)}

    @cached_property
    def files(self) -> dict[str, Claim]:
        """Its libraries, and then its Python code."""
        return self.libraries | dict(self.claims(line for line in self.record if ".py," in line))

    @property
    def project(self) -> str:
        """The name that its builds for the CPU and for each CUDA have in common."""
        return re.sub(r"-(cpu|gpu|cu(da)?\d+x?)\b", "", self.name)

    @cached_property
    def extensions(self) -> list[str]:
        return list(filter(EXTENSION.search, self.libraries))

    @cached_property
    def top_levels(self) -> list[str]:
        """The names at the top of its files, without their endings."""
        tops = {line.partition(",")[0].partition("/")[0] for line in self.record}
        names = {
            top.partition(".")[0] for top in tops if top.endswith((".py", ".so")) or "." not in top
        }
        return sorted(name for name in names if name.isidentifier() and not name.startswith("__"))

    @cached_property
    def needs(self) -> list[Need]:
        """Other markers are left out, since what is not for this system is not installed."""
        head = self.text("METADATA").partition("\n\n")[0]
        rows = re.findall(r"^Requires-Dist: *([\w.-]+) *(?:\[(.*?)\])?([^;\n]*)(.*)", head, re.M)
        return [
            Need(
                canonical(name),
                extras,
                versions.strip(" ()\r"),
                extra[1] if (extra := re.search(r"extra *== *['\"](.*?)['\"]", marker)) else None,
            )
            for name, extras, versions, marker in rows
        ]

    @cached_property
    def origin(self) -> dict[str, object]:
        try:
            return dict(json.loads(self.text("direct_url.json") or "{}"))
        except (ValueError, TypeError):
            return {}

    @property
    def editable(self) -> bool:
        folder = self.origin.get("dir_info")
        return isinstance(folder, dict) and bool(folder.get("editable"))

    @property
    def prebuilt(self) -> bool:
        """A wheel that was compiled on the spot has a plain `linux` tag."""
        if self.origin.keys() & {"dir_info", "vcs_info"} or self.info.suffix != ".dist-info":
            return False
        return "-linux_" not in self.text("WHEEL") or "+cu" in self.version or self.from_conda

    @property
    def from_conda(self) -> bool:
        return self.text("INSTALLER").strip() == "conda"

    @property
    def is_cpu_build(self) -> bool:
        return "+cpu" in self.version


class Environment:
    def __init__(self, python: Interpreter) -> None:
        self.python = python
        self.distributions: dict[str, Distribution] = {}
        for folder in python.path:
            with contextlib.suppress(OSError):
                for name in sorted(entry.name for entry in os.scandir(folder)):
                    if name.endswith((".dist-info", ".egg-info")):
                        found = Distribution(Path(folder, name))
                        self.distributions.setdefault(found.name, found)

    @cached_property
    def owners(self) -> dict[str, list[Distribution]]:
        """Each shared library that was installed, and who claims it."""
        found: dict[str, list[Distribution]] = {}
        for each in self.distributions.values():
            for path in each.libraries:
                found.setdefault(path, []).append(each)
        return found

    def owners_of(self, path: str) -> list[Distribution]:
        return self.owners.get(os.path.normpath(path), [])

    def providers(self, module: str) -> list[Distribution]:
        top = module.partition(".")[0]
        starts = (module.replace(".", "/") + "/", f"{top}.")
        return [
            each
            for each in self.distributions.values()
            if any(line.startswith(starts) for line in each.record) and top in each.top_levels
        ]

    def required_by(self, roots: Iterable[Distribution]) -> list[Distribution]:
        """What is installed of all that they need, or may need for a GPU, deepest first."""
        found: list[Distribution] = []
        seen: set[tuple[str, str]] = set()

        def visit(each: Distribution, extras: str) -> None:
            if (each.name, extras) in seen:
                return
            seen.add((each.name, extras))
            for need in each.needs:
                extra = need.only_for
                wanted = extra is None or extra in extras.split(",") or GPU_EXTRA.match(extra)
                if wanted and (other := self.distributions.get(need.name)):
                    visit(other, need.extras.replace(" ", ""))
            found.append(each)

        roots = list(roots)
        for root in roots:
            visit(root, "")
        return [each for each in dict.fromkeys(found) if each not in roots]

    def users_of(self, each: Distribution) -> list[Distribution]:
        others = self.distributions.values()
        return [other for other in others if any(need.name == each.name for need in other.needs)]

    def editable_paths(self, each: Distribution) -> list[str]:
        """Its modules, or else the packages in the folders that its .pth files add."""
        modules = (each.text("top_level.txt") or each.name.replace("-", "_")).split()
        if paths := [path for module in modules for path in self.python.module_paths(module)]:
            return paths
        added = {
            os.path.normpath(line)
            for path, _ in each.claims(line for line in each.record if ".pth" in line)
            if Path(path).is_file()
            for line in os.fsdecode(Path(path).read_bytes()).splitlines()
        }
        folders = [Path(folder) for folder in self.python.path if folder in added]
        return [str(file.parent) for folder in folders for file in folder.glob("*/__init__.py")]
