"""Misuse that mypy must reject: under --strict, an ignore that is not needed is an error."""

import mrcudapy as mr


def device(d: mr.Device) -> None:
    mr.Device(0.0)  # type: ignore[arg-type]
    d.name = "mine"  # type: ignore[misc]
    d.stack_size = "big"  # type: ignore[assignment]
    d.cache_config = 2  # type: ignore[assignment]
    d.info.computeMajor = 9.0  # type: ignore[assignment]
    d.attribute("WARP_SIZE")  # type: ignore[arg-type]
    d.param(mr.ECudaDeviceParam.WarpSize).upper()  # type: ignore[attr-defined]
    print(d.cuda_cores * 2)  # type: ignore[operator]
    print(mr.current_device().name)  # type: ignore[union-attr]
    mr.PeerMatrix()[0]  # type: ignore[index]
    mr.no_such_name()  # type: ignore[attr-defined]


def machine(gpu: mr.Gpu) -> None:
    mr.Device(gpu.ordinal)  # type: ignore[arg-type]
    print(gpu.free_memory > 0)  # type: ignore[operator]
    mr.Machine.load(3)  # type: ignore[arg-type]


def work(pool: mr.DevicePool, array: mr.DeviceArray) -> None:
    mr.set_options(default_flaot="float")  # type: ignore[call-arg]
    print(array * 2)  # type: ignore[operator]
    mr.Requirements(min_free_memory="20G")  # type: ignore[arg-type]
    pool.map(lambda worker, text: text.upper(), [1])  # type: ignore[attr-defined]
    pool.for_each_tile(print, [1, 2])  # type: ignore[arg-type]
