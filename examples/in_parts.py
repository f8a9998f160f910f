"""A volume larger than its memory budget goes up, through a kernel and down again, in parts."""

import sys

import numpy as np

import mrcudapy as mr

BUDGET = 64 << 20  # Bytes on each device.
WORKERS = 4  # On each device. While one uploads, others compute or download.
SOURCE = """__global__ void clip(float* x, float low, float high, size_t n) {
    const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) x[i] = fminf(fmaxf(x[i], low), high);
}"""

clip = mr.Kernel(SOURCE, "clip")
volume = np.random.default_rng(0).random((250, 512, 512), np.float32)
result = np.empty_like(volume)
voxels = mr.maxBufferSizeAlignedByBlock(BUDGET // WORKERS, volume.shape[::-1], volume.itemsize)
depth = voxels // volume[0].size


def clip_layers(worker: mr.Worker, layers: range) -> None:
    rows, stream = slice(layers.start, layers.stop), worker.stream
    # Always of one size, so that the last, shorter part reuses cached memory too.
    room = mr.DeviceArray.empty((depth, *volume.shape[1:]), volume.dtype, stream=stream)
    part = mr.upload(volume[rows], out=room[: len(layers)], stream=stream)
    clip.launch([part, 0.25, 0.75, part.size], grid=-(-part.size // 256), block=256, stream=stream)
    part.download(result[rows], stream=stream)


with mr.DevicePool(mr.devices(), WORKERS) as pool:
    pool.for_each_tile(clip_layers, range(len(volume)), tile=depth)

if not np.array_equal(result, volume.clip(0.25, 0.75)):
    sys.exit("the result differs from NumPy's")
print(f"{volume.nbytes >> 20} MiB clipped, {mr.memory_cache_info().cached >> 20} MiB used")
