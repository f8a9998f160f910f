"""Ordinary use needs no cast."""

from pathlib import Path

import numpy as np
from typing_extensions import assert_type

import mrcudapy as mr

P = mr.ECudaDeviceParam


def device(d: mr.Device) -> None:
    assert_type(d.compute_capability, tuple[int, int])
    assert_type(d.cuda_cores, int | None)
    assert_type(d.attribute(mr.Attribute.WARP_SIZE) + d.attribute(10), int)
    assert_type(d.param(P.Name), str)
    assert_type(d.param(P.WarpSize), int)
    assert_type(d.param(P.MemPitchMB), float)
    assert_type(P.Name.unit, str)
    with d as entered:
        assert_type(entered, mr.Device)
    d.stack_size *= 2
    d.cache_config = mr.CacheConfig.PREFER_L1
    d.info.computeMajor = 9


def peers() -> None:
    matrix = mr.PeerMatrix(mr.devices())
    assert_type(matrix[0, 1], bool)
    assert_type(list(matrix), list[list[bool]])
    assert_type(mr.PeerMatrix.from_rows([[0]], [["X"]]).link(0, 0).path, mr.LinkPath | None)


def machine() -> None:
    gpu = mr.Machine.load(Path("node.json")).visible[0]
    assert_type(gpu.param(P.WarpSize), int | None)
    assert_type(gpu.status().power_w, float | None)
    assert_type(mr.diagnose().findings[0].severity, mr.Severity)


def errors(error: mr.DeviceNotFoundError) -> LookupError:
    assert_type(error.code, int)
    assert_type(error.name, str)
    return error


def compute(kernel: mr.Kernel) -> None:
    with mr.Options(default_float="float") as options:
        array = mr.upload([[1.0, 2.0]], device=0, dtype=np.float32)
    assert_type(options.default_thread_num, int)
    assert_type(array.shape, tuple[int, ...])
    kernel(array.size, array, 2.0)
    kernel.launch([array], grid=(1, 2), block=32)
    print(array.download() * 2, mr.DeviceArray.empty(3, array.dtype))
    mr.set_options(mr.get_options())


def placement() -> None:
    with mr.lease(mr.Requirements(2, min_compute_capability=(8, 0)), timeout=5) as held:
        assert_type(held.environ, dict[str, str])
        with mr.DevicePool([gpu.device() for gpu in held.gpus]) as pool:
            assert_type(pool.map(lambda worker, text: len(text), ["a"]), list[int])
            pool.for_each_tile(lambda worker, part: part.start + worker.id, range(9))

    def report(worker: mr.AccelWorker[str]) -> None:
        assert_type(worker.parms, str)

    mr.CUDAAccel().devpool_launch(report, "parms")
