"""What pytest's own process and the one that runs a marked test tell each other."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    """One test, on one machine."""

    nodeid: str
    # None is the real one.
    machine: str | None
    # As JSON.
    options: str
    # Its own, for the machine, its leases and the results.
    folder: Path

    def record(self, kind: str, value: object) -> None:
        """One at a time, so that a crash loses only the rest."""
        with (self.folder / "results").open("ab") as results:
            results.write(pickle.dumps((kind, value)))

    def results(self) -> Iterator[tuple[str, Any]]:
        with (self.folder / "results").open("a+b") as results:
            results.seek(0)
            while results.peek(1):
                yield pickle.load(results)


@dataclass(frozen=True)
class Session:
    """How a worker repeats pytest's collection."""

    arguments: list[str]
    files: list[str]
    basetemp: Path
    simulated: bool
    # If given, the worker is on this job's machine from its start, and runs nothing else.
    only: Job | None
