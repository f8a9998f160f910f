#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "pool/pool_job.hpp"

namespace mrcudapy::detail {

/// Hands out one job's tiles, and moves those that fail to other devices.
class TileQueue {
public:
    TileQueue(DevicePool::TileFunction function, Tile range, std::int64_t tile, bool scaled,
              const std::vector<Device>& devices, int workers);

    /// One worker's part. Every worker of the pool must call it.
    void work(const Worker& worker, PoolJob& job);

private:
    struct Retry {
        Tile tile;
        /// Ordinals on which it failed.
        std::vector<int> tried;
    };

    /// The slow path: a failed tile for this device; or nothing, once there is reason to look for a
    /// fresh tile or to stop.
    std::optional<Retry> next_retry(const Worker& worker, bool fresh_left);
    /// Call it while handling the tile's exception.
    void tile_failed(Retry retry, const Worker& worker, PoolJob& job);

    const DevicePool::TileFunction function_;
    const Tile range_;
    const std::vector<Device> devices_;
    const int workers_;
    /// For each of `devices_`.
    std::vector<std::uint64_t> tile_sizes_;
    std::uint64_t size_;

    alignas(64) std::atomic<std::uint64_t> next_ = 0;
    alignas(64) std::atomic<std::size_t> retry_count_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::list<Retry> retries_;
    /// Workers that have found no fresh tile, and are not running a retry.
    int idle_ = 0;
};

}  // namespace mrcudapy::detail
