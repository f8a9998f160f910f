"""Choosing a simulated machine, and its faults."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from mrcudapy import Machine
from mrcudapy.testing.library import call, require_simulation

if TYPE_CHECKING:
    import pytest
    from typing_extensions import Unpack

MachineLike: TypeAlias = str | os.PathLike[str] | Machine | Mapping[str, object]
"""A name; or a machine file, a snapshot or `nvidia-smi topo -m` output, as a path or itself."""


class Faults(TypedDict, total=False):
    """Each list holds GPUs as `nvidia-smi` numbers them."""

    lost: Iterable[int]
    busy: Iterable[int]
    ecc_errors: Iterable[int]
    needs_reset: Iterable[int]
    bad_memory: Iterable[int]
    overheated: Iterable[int]
    narrow_pcie: Iterable[int]
    nvlink_down: Iterable[int]
    prohibited: Iterable[int]
    slow: Iterable[int]
    bad_unit: Iterable[str]
    """Such as "3:tensor_bf16"."""
    xid: Iterable[str]
    """Such as "3:79@2s"."""
    hung: bool


class Options(Faults, total=False):
    """Faults, and the changes that cannot be made once the machine is in use."""

    gpus: int
    model: str
    driver: str | int
    mask: str
    skip_kernels: bool


def machine(*machines: MachineLike | None, **options: Unpack[Options]) -> pytest.MarkDecorator:
    """`pytest.mark.machine`, for type checkers: run a test in its own process, on each machine.

    Args:
        machines: The machines. None is the real one.
        options: Faults and other changes, for each of them.
    """
    import pytest

    return pytest.mark.machine(*machines, **options)


def inject(**faults: Unpack[Faults]) -> None:
    """Add faults to the simulated machine that is in use, as when a GPU dies during a job.

    Every process of the simulation sees them.

    Args:
        faults: Such as `lost=[7]`. `Faults` lists them.

    Raises:
        ValueError: If a fault or a GPU is unknown.
        RuntimeError: If this process is not on a simulated machine.
    """
    require_simulation("inject")
    call("inject", options=faults)


def as_text(given: object) -> str:
    if isinstance(given, Machine):
        return given.to_json()
    if isinstance(given, Mapping):
        return json.dumps(dict(given), default=os.fspath)
    if isinstance(given, os.PathLike):
        return str(Path(given).absolute())
    if isinstance(given, str):
        return given
    raise TypeError(f"a machine is a name, a path, text, a dict or a Machine, not {given!r}")


def describe(given: MachineLike, options: Mapping[str, object]) -> dict[str, Any]:
    """A machine file with nothing left to look up."""
    chosen = {name: value for name, value in options.items() if value is not None}
    description: dict[str, Any] = call("describe", machine=as_text(given), options=chosen)
    return description


def enter(description: object, folder: Path, environ: MutableMapping[str, str]) -> None:
    """Save a description in `folder`, and change `environ` so that a process starts on it."""
    for name, value in call("save", description=description, folder=str(folder)).items():
        if value is None:
            environ.pop(name, None)
        else:
            environ[name] = value
