"""Host functions that stand in for kernels."""

import ctypes
import json
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mrcudapy import Kernel
from mrcudapy.testing.library import library, require_simulation

Function = TypeVar("Function", bound=Callable[..., object])
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
# What C++ may still point to.
kept: list[object] = []


def host_value(argument: Mapping[str, Any]) -> object:
    import numpy as np

    raw = ctypes.string_at(argument["address"], argument["size"])
    # NumPy has ml_dtypes' types only once that is imported.
    if argument["dtype"] is not None and argument["dtype"] not in np.sctypeDict:
        __import__("ml_dtypes")
    if not argument["pointer"]:
        if argument["dtype"] is None:
            return raw
        numbers = np.frombuffer(raw, argument["dtype"])
        return numbers.item() if numbers.size == 1 else numbers
    address = ctypes.c_void_p.from_buffer_copy(raw).value
    if argument["shape"] is None:
        return address
    dtype = np.dtype(argument["dtype"])
    memory = (ctypes.c_byte * (math.prod(argument["shape"]) * dtype.itemsize)).from_address(
        address or 0
    )
    array = np.ndarray(argument["shape"], dtype, memoryview(memory))
    array.flags.writeable = not argument["to_const"]
    return array


def stand_in(kernel: "Kernel[Any] | str") -> Callable[[Function], Function]:
    """A decorator: on a simulated machine, run this function once for each launch of a kernel.

    It gets the kernel's arguments: each array as a NumPy view that lasts until it returns, each
    number as a number, and each struct as bytes. It must not call mrcudapy. If it raises, the
    launch raises CudaError with its traceback.

    Args:
        kernel: A Kernel, or its name.

    Raises:
        RuntimeError: If this process is not on a simulated machine.
    """
    if not isinstance(kernel, Kernel | str):
        raise TypeError('stand_in needs a Kernel or its name, as in @stand_in("name")')
    require_simulation("stand_in")
    name = kernel if isinstance(kernel, str) else kernel.name

    def register(function: Function) -> Function:
        def run(arguments: bytes) -> int | None:
            try:
                function(*map(host_value, json.loads(arguments)))
            except BaseException:
                problem = f"the stand-in for {name!r} failed:\n{traceback.format_exc()}"
                text = ctypes.create_string_buffer(problem.encode(errors="replace"))
                kept.append(text)
                return ctypes.addressof(text)
            return None

        kept.append(callback := CALLBACK(run))
        library().mrcudapy_testing_stand_in(name.encode(), callback)
        return function

    return register
