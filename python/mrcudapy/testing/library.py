"""Calls into the simulated library."""

import ctypes
import functools
import json
import os
from pathlib import Path
from typing import Any

from mrcudapy import _core

FOLDER = Path(_core.__file__).parent / "lib" / "simulator"
DRIVER = FOLDER / "libmrcudapy-simulator.so"
LEFT_THE_SIMULATOR = (
    "this is the real machine, although a simulation was started: LD_LIBRARY_PATH has been "
    "replaced. Add to that variable, and keep its first folder"
)


@functools.cache
def library() -> ctypes.CDLL:
    (path,) = FOLDER.glob("libmrcudapy.so.*")
    loaded = ctypes.CDLL(str(path))
    loaded.mrcudapy_testing_call.restype = ctypes.c_char_p
    return loaded


def plain(value: Any) -> object:  # noqa: ANN401
    """For JSON: a range, a set, or NumPy's array or number."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


def call(verb: str, **request: object) -> Any:  # noqa: ANN401
    text = json.dumps(request, default=plain, allow_nan=False)
    reply = json.loads(library().mrcudapy_testing_call(verb.encode(), text.encode()))
    if "errno" in reply:
        raise OSError(reply["errno"], reply["error"], reply["path"])
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["result"]


def require_simulation(function: str) -> None:
    """Before the library is loaded, which would make a real machine seem simulated."""
    if "MRCUDAPY_MACHINE" not in os.environ:
        raise RuntimeError(
            f"{function} works only on a simulated machine: call it in a test that is marked "
            "with `machine`, or under `mrcudapy simulate`"
        )
    if str(DRIVER.resolve()) not in Path("/proc/self/maps").read_text(errors="replace"):
        raise RuntimeError(LEFT_THE_SIMULATOR)


def in_use() -> bool:
    """Whether this process, which runs on the simulator, has asked about GPUs."""
    asked = ctypes.CDLL(str(DRIVER)).simulator_in_use
    asked.restype = ctypes.c_bool
    return bool(asked())
