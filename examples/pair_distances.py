"""A histogram of the distances between all pairs of points, on a leased GPU, checked with NumPy."""

import sys

import numpy as np

import mrcudapy as mr

BINS, WIDTH = 32, 16
SOURCE = """
__global__ void count(const default_int* points, default_index_type n, default_index_type first,
                      default_index_type rows, double width, unsigned long long* bins) {
    const default_index_type k = blockIdx.x * blockDim.x + threadIdx.x;
    const default_index_type i = first + k / n, j = k % n;
    if (k >= rows * n || j <= i) return;
    double squared = 0;
    for (int axis = 0; axis < 3; ++axis) {
        const double step = points[3 * i + axis] - points[3 * j + axis];
        squared += step * step;
    }
    atomicAdd(&bins[int(sqrt(squared) / width)], 1ULL);
}
"""

points = np.random.default_rng(0).integers(0, 256, (3000, 3))
kernel = mr.Kernel(SOURCE, "count")
state: dict[int, tuple[mr.DeviceArray, mr.DeviceArray]] = {}


def prepare(worker: mr.Worker) -> None:
    state[worker.id] = mr.upload(points), mr.upload(np.zeros(BINS, np.uint64))


def count_rows(worker: mr.Worker, rows: range) -> None:
    on_device, bins = state[worker.id]
    kernel(len(rows) * len(points), on_device, len(points), rows.start, len(rows), WIDTH, bins)


with mr.lease(timeout=60) as held, mr.DevicePool([gpu.device() for gpu in held.gpus], 4) as pool:
    pool.launch(prepare)
    pool.for_each_tile(count_rows, range(len(points)), tile=128)
    histogram = np.sum([bins.download() for _, bins in state.values()], axis=0)

i, j = np.triu_indices(len(points), 1)
distances = np.linalg.norm(points[i] - points[j], axis=1)
if not np.array_equal(histogram, np.bincount((distances / WIDTH).astype(int), minlength=BINS)):
    sys.exit("the histogram differs from NumPy's")
print(f"{histogram.sum()} pairs, as NumPy counts them")
