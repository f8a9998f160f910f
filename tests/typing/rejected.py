"""Misuse that both checkers must reject: an ignore that is not needed is an error."""

import numpy as np

import mrcudapy as mr
from smooth import blur

Doubles = np.ndarray[tuple[int, ...], np.dtype[np.float64]]


def takes_floats(array: mr.DeviceArray[np.float32]) -> None: ...
def takes_doubles(array: Doubles) -> None: ...
def takes_id(name: mr.FindingId) -> None: ...


def misuse(
    array: mr.DeviceArray[np.float32],
    ints: mr.DeviceArray[np.int32],
    bare: mr.DeviceArray,
    doubles: Doubles,
    scale: mr.Kernel[mr.DeviceArray[np.float32], float, int],
    finding: mr.Finding,
    unchecked: mr.Unchecked,
) -> None:
    mr.upload(array)  # type: ignore
    mr.upload([1], stream="fast")  # type: ignore
    mr.upload([1], stream=array)  # type: ignore
    mr.upload([1], out=doubles)  # type: ignore
    mr.upload([1], out=[0])  # type: ignore
    mr.upload([1], wait="no")  # type: ignore
    mr.upload([1], device=1.5)  # type: ignore
    mr.upload([1], None, None, array)  # type: ignore
    takes_floats(mr.upload(doubles))  # type: ignore
    takes_floats(mr.upload([1], dtype=np.int32))  # type: ignore
    takes_floats(mr.upload([1], dtype="f8"))  # type: ignore
    takes_floats(mr.DeviceArray.empty(1, np.uint8))  # type: ignore
    takes_floats(ints[1:].reshape(-1))  # type: ignore
    takes_floats(bare)  # type: ignore
    takes_floats(array.download())  # type: ignore
    array.download(doubles)  # type: ignore
    array.download([0.0])  # type: ignore
    array.download(array)  # type: ignore
    array.download(pinned="yes")  # type: ignore
    takes_doubles(array.download())  # type: ignore
    takes_doubles(mr.download(array))  # type: ignore
    takes_doubles(mr.pinned_empty(1, np.float32))  # type: ignore
    mr.download(doubles)  # type: ignore
    mr.DeviceArray.empty(1)  # type: ignore
    mr.DeviceArray.empty(1.5, np.float32)  # type: ignore
    print(array[0, 1])  # type: ignore
    print(array["x"])  # type: ignore
    array.reshape("flat")  # type: ignore
    print(np.sqrt(array))  # type: ignore
    array.shape = (1,)  # type: ignore
    scale(1, array, 2.0)  # type: ignore
    scale(1, ints, 2.0, 1)  # type: ignore
    scale(1, array, "2", 1)  # type: ignore
    scale(1, array, 2.0, 1.5)  # type: ignore
    scale.launch((array, 2.0), grid=1)  # type: ignore
    scale.launch([array, 2.0, 1], grid=1)  # type: ignore
    scale.launch((array, 2.0, 1), grid=1, stream="fast")  # type: ignore
    blur(ints, array)  # type: ignore
    blur(array, doubles)  # type: ignore
    blur(array, array, stream="fast")  # type: ignore
    mr.upload([1], dtype="f8", out=array)  # type: ignore
    mr.Gpu()  # type: ignore
    mr.Finding()  # type: ignore
    mr.DeviceArray()  # type: ignore
    print(finding.id == "ecc_error")  # type: ignore
    print(unchecked.check == "xid")  # type: ignore
    takes_id("ecc_error")  # type: ignore
    mr.measure(None)  # type: ignore
    mr.DevicePool(0)  # type: ignore
    mr.CudaStream(array)  # type: ignore
