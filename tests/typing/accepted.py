"""Ordinary use needs no cast."""

from pathlib import Path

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
