#pragma once

#include <functional>
#include <vector>

#include "context/builtin_kernel.hpp"
#include "context/cuda_handles.hpp"
#include "mrcudapy/device_guard.hpp"
#include "mrcudapy/measurement.hpp"

namespace mrcudapy::detail {

/// A stream on one device, with the means to time work on it and to check memory.
/// Each member makes the device current itself.
class TimedStream {
public:
    explicit TimedStream(const Device& device);

    const Device& device() const { return device_; }
    cudaStream_t stream() const { return stream_.get(); }
    void must(int code) const;
    /// It lasts as long as the helper, and has exactly this size, as one from the cache would not.
    unsigned* allocate(std::size_t words) const;
    void finish() const;
    /// Whether finish() would return at once.
    bool is_idle() const;

    /// Seconds on the device for what `queue` puts on the stream. All of it is queued behind a gate
    /// first, so that the host's time is not counted.
    double time(const std::function<void()>& queue) const;
    /// `amount` per second, over several timings after one to warm up.
    Figure rate(double amount, const std::function<void()>& queue) const;

    /// Both wait. The memory must be this device's.
    void fill(unsigned* words, unsigned count, unsigned seed) const;
    bool matches(const unsigned* words, unsigned count, unsigned seed) const;

private:
    TimedStream(const Device& device, const DeviceGuard& current);

    Device device_;
    OwnedStream stream_ = make_stream();
    OwnedEvent start_ = make_event(cudaEventDefault);
    OwnedEvent stop_ = make_event(cudaEventDefault);
    /// One word that host and device both see.
    PinnedMemory flag_ = make_pinned(sizeof(unsigned));
};

Figure summarise(std::vector<double> samples);

/// One that no earlier copy can have left behind.
unsigned fresh_seed();

/// Blocks of 256 threads for `count` elements.
constexpr unsigned block_size = 256;
constexpr unsigned blocks_for(unsigned count) { return (count + block_size - 1) / block_size; }

}  // namespace mrcudapy::detail
