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


@functools.cache
def library() -> ctypes.CDLL:
    (path,) = FOLDER.glob("libmrcudapy.so.*")
    loaded = ctypes.CDLL(str(path))
    loaded.mrcudapy_testing_call.restype = ctypes.c_char_p
    return loaded


def call(verb: str, **request: object) -> Any:  # noqa: ANN401
    text = json.dumps(request, default=list, allow_nan=False)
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


def in_use() -> bool:
    """Whether this process, which runs on the simulator, has asked about GPUs."""
    asked = ctypes.CDLL(str(DRIVER)).simulator_in_use
    asked.restype = ctypes.c_bool
    return bool(asked())
