#pragma once

#include <atomic>

#include "memory/device_resources.hpp"
#include "mrcudapy/device_array.hpp"

namespace mrcudapy::detail {

/// What the copies of a DeviceArray share. Members expect its device to be current.
struct Buffer {
    Buffer(const ActiveContext& active, Shape dimensions, DType type);
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    /// Throws CudaError if the device was reset since the buffer was made.
    void require_alive(const ActiveContext& active) const;
    /// Waits for the uses among `mask`.
    void wait(unsigned mask = ~0U) const;
    /// Waits for the block's previous owner, before the first write.
    void claim();

    DeviceResources& context;
    const Shape shape;
    const DType dtype;
    const std::int64_t size;
    const std::size_t nbytes;
    const Block block;
    /// Use bits.
    std::atomic<unsigned> uses;
    /// Of our latest launch on it.
    std::atomic<Stream> last_stream = 0;
};

constexpr Stream legacy_stream = 1;

inline bool is_legacy(Stream stream) { return stream <= legacy_stream; }

inline cudaStream_t to_cuda(Stream stream) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): other libraries pass streams as integers.
    return is_legacy(stream) ? cudaStreamLegacy : reinterpret_cast<cudaStream_t>(stream);
}

/// Makes `stream` wait for what is queued on `earlier` now.
void order_after(Stream earlier, Stream stream, const Device& device);

}  // namespace mrcudapy::detail
