"""`mrcudapy bench` beside ceilings that CuPy measures in the same run. Needs a GPU."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import cupy

from timing import target

FMA = """extern "C" __global__ void spin(float* out, int rounds, float a, float b) {
    float x[8];
    for (int c = 0; c < 8; ++c) x[c] = c + threadIdx.x;
    for (int i = 0; i < rounds; ++i) {
        #pragma unroll
        for (int step = 0; step < 512; ++step) x[step % 8] = fmaf(x[step % 8], a, b);
    }
    for (int c = 1; c < 8; ++c) x[0] += x[c];
    out[blockIdx.x * blockDim.x + threadIdx.x] = x[0];
}"""


def seconds(work: Callable[[], object]) -> float:
    samples = []
    for _ in range(10):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        work()  # Keeps the device busy while the timed one is queued.
        start.record()
        work()
        stop.record()
        stop.synchronize()
        samples.append(float(cupy.cuda.get_elapsed_time(start, stop)) / 1e3)
    return statistics.median(samples)


def ceilings() -> dict[str, float]:
    size, copy = 1 << 30, cupy.cuda.runtime.memcpyAsync
    source, other = cupy.random.random(size // 8), cupy.empty(size // 8)
    pinned = cupy.cuda.alloc_pinned_memory(size)
    blocks = cupy.cuda.Device().attributes["MultiProcessorCount"] * 8
    kernel, arguments = (
        cupy.RawKernel(FMA, "spin"),
        (other, 2400, cupy.float32(0.999), cupy.float32(0.3)),
    )
    return {
        "download_gb_s": size
        / 1e9
        / seconds(lambda: copy(pinned.ptr, source.data.ptr, size, 4, 0)),
        "upload_gb_s": size / 1e9 / seconds(lambda: copy(other.data.ptr, pinned.ptr, size, 4, 0)),
        "memory_gb_s": 2
        * size
        / 1e9
        / seconds(lambda: copy(other.data.ptr, source.data.ptr, size, 4, 0)),
        "fp32_tflops": blocks
        * 256
        * 2400
        * 1024
        / 1e12
        / seconds(lambda: kernel((blocks,), (256,), arguments)),
    }


def bench() -> tuple[float, dict[str, dict[str, float]]]:
    start = time.perf_counter()
    # Forced, because CuPy has a context there.
    output = subprocess.check_output(
        [sys.executable, "-m", "mrcudapy", "bench", "0", "--force", "--json"]
    )
    return time.perf_counter() - start, json.loads(output)["measurements"][0]


def main() -> None:
    # In turn, because other machines on the host share its links.
    rounds = [(*bench(), ceilings()) for _ in range(9)]
    target("the command's time, in s,", statistics.median(each[0] for each in rounds), at_most=3)
    for name in rounds[0][2]:
        ours = statistics.median(each[1][name]["median"] for each in rounds)
        ceiling = statistics.median(each[2][name] for each in rounds)
        peak = rounds[0][1][name]["peak"]
        target(
            f"{name} {ours:.1f} (peak {peak:.1f}) over CuPy's {ceiling:.1f}",
            ours / ceiling,
            at_least=0.97,
        )


if __name__ == "__main__":
    main()
