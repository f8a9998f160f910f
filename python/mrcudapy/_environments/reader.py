"""The C++ side: it reads binaries, and does what the dynamic loader would."""

from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from mrcudapy import GpuCode, Severity
from mrcudapy._environments.records import EXTENSION

Kind = Literal["not_found", "out_of_reach", "unloadable", "no_version", "no_symbol"]
Words = tuple[str, str, str, str]


class Problem(NamedTuple):
    """A `Finding` in the making."""

    severity: Severity
    id: str
    cause: str
    evidence: str
    remedy: str


class Library(NamedTuple):
    path: str
    has_kernels: bool
    needs: tuple[str, ...]
    is_nvidias: bool = False

    @property
    def is_module(self) -> bool:
        name = Path(self.path).name
        return not name.startswith("lib") or bool(EXTENSION.search(name))


class Failure(NamedTuple):
    """LoadFailure of cpp/src/code/load_failure.hpp. What it does not know is empty."""

    kind: Kind
    file: str
    library: str
    symbols: tuple[str, ...]
    taken: str
    meant: str
    lacks_system_version: bool
    words: Words


class Reader(Protocol):
    def add(self, paths: list[str], /) -> list[tuple[str, bool, tuple[str, ...], bool]]:
        """Read these as the target's own. Gives each `Library` among them."""

    def start(self, program: str, installed: list[str], /) -> None:
        """Begin a process, in which these libraries are on the disk, best first."""

    def search_first(self, folders: list[str], /) -> str:
        """The command that puts these first in LD_LIBRARY_PATH."""

    def preload(self, path: str, /) -> None: ...

    def open(
        self, name: str, caller: str, /
    ) -> list[tuple[Kind, str, str, tuple[str, ...], str, str, bool, Words]]:
        """As dlopen. Gives each `Failure`, and reads what was loaded as a dependency."""

    def definers(self, symbol: str, /) -> list[Path]: ...

    def names_in(self, path: str, /) -> list[str]: ...

    def finish(
        self, name: str, missing: list[str], problems: list[Problem], prebuilt: bool, /
    ) -> GpuCode: ...
