#include "pool/tile_queue.hpp"

#include <algorithm>

#include "base/deadline.hpp"
#include "driver/cuda_error.hpp"
#include "mrcudapy/device_guard.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {
namespace {

/// A device that fails at once would otherwise pull the whole range into the list.
constexpr std::size_t max_waiting_retries = 256;
constexpr std::uint64_t max_range = std::uint64_t{1} << 62U;

double speed_of(const Device& device) {
    return device.multiprocessor_count() * device.clock_mhz().value_or(1000);
}

/// Call it while handling an exception.
bool another_device_may_do() {
    try {
        throw;
    } catch (const CudaError& error) {
        return error.code() == cudaErrorMemoryAllocation ||
               error.code() == cudaErrorDevicesUnavailable;
    } catch (const RetryTile&) {
        return true;
    } catch (...) {
        return false;
    }
}

}  // namespace

TileQueue::TileQueue(DevicePool::TileFunction function, Tile range, std::int64_t tile, bool scaled,
                     const std::vector<Device>& devices, int workers)
    : function_(std::move(function)),
      range_(range),
      devices_(devices),
      workers_(workers),
      size_(range.end > range.begin
                ? static_cast<std::uint64_t>(range.end) - static_cast<std::uint64_t>(range.begin)
                : 0) {
    if (tile < 1) throw std::invalid_argument(cat("tile must be 1 or more, not ", tile));
    if (size_ > max_range) throw std::invalid_argument(cat("a range of ", size_, " is too long"));
    // Each worker overshoots the end once, and the sum must not wrap.
    const std::uint64_t largest = std::min<std::uint64_t>(tile, max_range / workers);
    double fastest = 0;
    for (const Device& device : devices) fastest = std::max(fastest, scaled ? speed_of(device) : 0);
    for (const Device& device : devices) {
        tile_sizes_.push_back(scaled ? std::max<std::uint64_t>(1, static_cast<std::uint64_t>(
                                                                      static_cast<double>(largest) *
                                                                      (speed_of(device) / fastest)))
                                     : largest);
    }
}

void TileQueue::work(const Worker& worker, PoolJob& job) {
    const std::uint64_t step =
        tile_sizes_[std::ranges::find(devices_, worker.device) - devices_.begin()];
    std::optional<DeviceGuard> guard;
    const auto attempt = [&](Tile tile, std::vector<int> tried) {
        try {
            if (!guard) guard.emplace(worker.device);
            function_(worker, tile);
        } catch (...) {
            tile_failed({tile, std::move(tried)}, worker, job);
        }
    };
    bool fresh_left = true;
    while (!worker.cancelled()) {
        if (!fresh_left || retry_count_.load(std::memory_order_relaxed) != 0) {
            if (auto retry = next_retry(worker, fresh_left)) {
                attempt(retry->tile, std::move(retry->tried));
                continue;
            }
            if (!fresh_left || worker.cancelled()) break;
        }
        const std::uint64_t first = next_.fetch_add(step, std::memory_order_relaxed);
        fresh_left = first < size_;
        if (!fresh_left) continue;
        const auto at = [&](std::uint64_t offset) {
            return range_.begin + static_cast<std::int64_t>(offset);
        };
        attempt({at(first), at(std::min(first + step, size_))}, {});
    }
    changed_.notify_all();
}

std::optional<TileQueue::Retry> TileQueue::next_retry(const Worker& worker, bool fresh_left) {
    const auto untried = [&](const Retry& retry) {
        return std::ranges::count(retry.tried, worker.device.ordinal()) == 0;
    };
    std::unique_lock lock(mutex_);
    if (!fresh_left) ++idle_;
    while (!worker.cancelled()) {
        if (const auto found = std::ranges::find_if(retries_, untried); found != retries_.end()) {
            Retry retry = std::move(*found);
            retries_.erase(found);
            if (!fresh_left) --idle_;
            if (retry_count_-- >= max_waiting_retries) changed_.notify_all();
            return retry;
        }
        // While any worker runs a tile, that tile may yet come back.
        if (fresh_left ? retries_.size() < max_waiting_retries
                       : idle_ == workers_ && retries_.empty())
            break;
        changed_.wait_for(lock, interrupt_interval);
    }
    return std::nullopt;
}

void TileQueue::tile_failed(Retry retry, const Worker& worker, PoolJob& job) {
    retry.tried.push_back(worker.device.ordinal());
    if (!another_device_may_do() || retry.tried.size() == devices_.size())
        return job.fail(std::current_exception());
    const std::scoped_lock lock(mutex_);
    retries_.push_back(std::move(retry));
    ++retry_count_;
    changed_.notify_all();
}

}  // namespace mrcudapy::detail
