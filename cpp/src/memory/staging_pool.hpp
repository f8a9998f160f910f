#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda_handles.hpp"

// Pageable memory is never given to the driver. Its own staging is shared, so a copy there can wait
// for another thread's, and with that for the kernels before it.

namespace mrcudapy::detail {

/// Two pinned chunks, each with a stream: a thread works on one while the other is in flight.
/// Streams need one call fewer for each chunk than events, and the driver takes calls in turn.
struct Channel {
    static constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;

    // Not in braces, where GCC 11 would leak the first stream if the second failed.
    Channel() {
        for (OwnedStream& each : streams) each = make_stream();
    }

    std::array<OwnedStream, 2> streams;
    PinnedMemory pinned = make_pinned(2 * chunk_bytes);

    cudaStream_t stream(std::size_t slot) const { return streams[slot].get(); }
    std::byte* chunk(std::size_t slot) const { return pinned.get() + (slot * chunk_bytes); }
};

/// One device's channels, made on demand. Use it with that device's context current.
class StagingPool {
public:
    /// 64 MiB pinned, at most.
    static constexpr int max_channels = 32;

    /// Drains the channel's streams if it is unwinding, so that no copy outlives its memory.
    class GiveBack {
    public:
        explicit GiveBack(StagingPool* pool = nullptr) : pool_(pool) {}
        void operator()(Channel* channel) const noexcept;

    private:
        StagingPool* pool_;
        int exceptions_ = std::uncaught_exceptions();
    };
    using Borrowed = std::unique_ptr<Channel, GiveBack>;

    StagingPool() { idle_.reserve(max_channels); }

    /// Waits for one if all are in use.
    Borrowed borrow();
    /// Null if all are in use, or no more memory can be pinned.
    Borrowed try_borrow();
    void release_idle();

private:
    /// Expects the lock held and a channel available.
    Borrowed take(std::unique_lock<std::mutex>& lock);

    std::mutex mutex_;
    std::condition_variable returned_;
    std::vector<std::unique_ptr<Channel>> idle_;
    int borrowed_ = 0;
};

}  // namespace mrcudapy::detail
