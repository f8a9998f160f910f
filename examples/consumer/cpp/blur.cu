#include <stdexcept>

#include "blur.hpp"

namespace {

__global__ void blur(const float* values, float* out, long long count, int radius) {
    const long long i = blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x;
    if (i >= count) return;
    float sum = 0;
    for (long long j = i - radius; j <= i + radius; ++j) sum += values[min(max(j, 0LL), count - 1)];
    out[i] = sum / (2.0F * radius + 1);
}

}  // namespace

void queue_blur(const float* values, float* out, std::size_t count, int radius,
                std::uintptr_t stream) {
    if (count == 0) return;
    blur<<<(count + 255) / 256, 256, 0, reinterpret_cast<cudaStream_t>(stream)>>>(values, out,
                                                                                  count, radius);
    if (const cudaError_t error = cudaGetLastError())
        throw std::runtime_error(cudaGetErrorString(error));
}
