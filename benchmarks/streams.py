"""Launches, and an upload beside other work, against CuPy and PyTorch. Needs a GPU."""

import statistics
import sys
import threading
from collections.abc import Callable

import cupy
import numpy as np
import torch

import mrcudapy
from timing import interleaved, statement, table, target, timed

KERNEL = """extern "C" __global__ void add(float* x, float by, unsigned n) {
    if (threadIdx.x < n) x[threadIdx.x] += by;
}"""
LAUNCHES, ROUNDS = 5000, 15


def launches() -> None:
    side = torch.cuda.Stream()
    arrays = {
        "ours": mrcudapy.upload(np.zeros(64, "f4")),
        "streamed": mrcudapy.upload(np.zeros(64, "f4")),
        "tensor": torch.zeros(64, device="cuda"),
        "aside": torch.zeros(64, device="cuda"),
        "cupys": cupy.zeros(64, "f4"),
        "raws": cupy.zeros(64, "f4"),
    }
    names = arrays | {
        "k": mrcudapy.Kernel(KERNEL, "add"),
        "raw": cupy.RawKernel(KERNEL, "add"),
        "s": mrcudapy.CudaStream(),
        "by": np.float32(1),
        "n": np.uint32(64),
    }

    def run(code: str, stream: torch.cuda.Stream | None = None) -> Callable[[], float]:
        def once() -> float:
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                return statement(code, names, LAUNCHES)()

        return once

    times = interleaved(
        {
            "CuPy RawKernel": run("raw((1,), (64,), (raws, by, n))"),
            "our array": run("k(64, ours, 1.0, 64)"),
            "our array, on a named stream": run("k.launch((streamed, 1.0, 64), grid=1, stream=s)"),
            "a PyTorch tensor": run("k(64, tensor, 1.0, 64)"),
            "a PyTorch tensor, in a stream block": run("k(64, aside, 1.0, 64)", side),
            "a CuPy array": run("k(64, cupys, 1.0, 64)"),
        },
        ROUNDS,
    )
    torch.cuda.synchronize()
    for name, array in arrays.items():
        if torch.from_dlpack(array).tolist() != [LAUNCHES * (ROUNDS + 1)] * 64:
            sys.exit(f"launches on {name} gave a wrong result")
    table("Launch a cached kernel", times, "us")
    for name, bound in [("our array", 1.1), ("a PyTorch tensor", 1.5)]:
        target(f"{name} over RawKernel", times[name] / times["CuPy RawKernel"], at_most=bound)


def uploads_beside_work() -> None:
    values = np.random.default_rng(0).random(2**18, "f4")
    stop = threading.Event()

    def steps() -> None:
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            while not stop.is_set():
                torch.cuda._sleep(100_000_000)  # About 50 ms.
                stream.synchronize()

    ways: dict[str, Callable[[], torch.Tensor]] = {
        "mrcudapy": lambda: torch.from_dlpack(mrcudapy.upload(values)),
        "PyTorch": lambda: torch.from_numpy(values).to("cuda"),
    }
    if not all(np.array_equal(way().cpu().numpy(), values) for way in ways.values()):
        sys.exit("an upload gave a wrong result")
    other = threading.Thread(target=steps)
    other.start()
    # Enough to pass through the memory cache twice.
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(10_000):
        for name, way in ways.items():
            samples[name].append(timed(way)())
    stop.set()
    other.join()

    summaries: dict[str, Callable[[list[float]], float]] = {
        "median": statistics.median,
        "mean": statistics.fmean,
        "slowest": max,
    }
    times = {f"{n}, {s}": f(each) for s, f in summaries.items() for n, each in samples.items()}
    table("1 MiB into a tensor, while another thread runs 50 ms steps", times, "us")
    for summary in ("median", "mean"):
        ratio = times[f"mrcudapy, {summary}"] / times[f"PyTorch, {summary}"]
        target(f"our {summary} over PyTorch's", ratio, at_most=2)


if __name__ == "__main__":
    launches()
    uploads_beside_work()
