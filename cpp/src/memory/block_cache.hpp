#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "memory/events.hpp"
#include "mrcudapy/device.hpp"

namespace mrcudapy::detail {

struct Block {
    std::byte* data = nullptr;
    std::size_t size = 0;
    /// Null if none is pending.
    SharedEvent last_use;
    /// Whether work that `last_use` does not cover may be using it, on any stream.
    bool exported = false;
};

/// Whether an allocation may call Event::after_all_work(), which ends any capture.
enum class Fence : bool { forbidden, allowed };

/// What set_memory_cache_limit() sets. It frees nothing.
void store_cache_limit(std::optional<std::uint64_t> bytes);
std::uint64_t default_cache_limit(const Device& device);
std::uint64_t cache_limit(const Device& device);

/// Keeps freed cudaMalloc blocks for reuse, because cudaFree waits for the whole device, and stalls
/// other threads' launches meanwhile. CUDA's own pools would ignore peer access.
///
/// A block is exported, then pending, then ready, and only a ready one is handed out. Exported ones
/// become pending together, behind one event for the whole context, once they fill half the limit.
class BlockCache {
public:
    BlockCache(const Device& device, EventPool& events) : device_(device), events_(events) {}

    /// With the context current. No work is pending on the result.
    Block allocate(std::size_t bytes, Fence fence);

    /// For work on one stream alone. The result may still have its `last_use` there.
    Block allocate_on(std::optional<std::uint64_t> stream, std::size_t bytes);

    /// These make no CUDA call, and return the blocks that no longer fit, for free_blocks().
    [[nodiscard]] std::vector<Block> put(Block block);
    [[nodiscard]] std::vector<Block> shrink_to(std::uint64_t limit);

    std::uint64_t cached() const;

private:
    std::optional<Block> reuse(std::size_t size, Fence fence);
    void fence_exported(std::unique_lock<std::mutex>& lock);

    // The rest expect the lock to be held.
    void add(Block block);
    std::optional<Block> take_ready(std::size_t size);
    std::optional<Block> take_pending(std::size_t size);
    std::optional<Block> take_pending(std::optional<std::uint64_t> stream, std::size_t size);
    Block remove_ready(std::list<Block>::iterator entry);
    void promote_finished();

    struct Total {
        std::uint64_t bytes = 0;
        std::size_t blocks = 0;
    };

    Device device_;
    EventPool& events_;
    mutable std::mutex mutex_;
    /// Oldest first, here and below.
    std::list<Block> ready_;
    std::multimap<std::size_t, std::list<Block>::iterator> ready_by_size_;
    /// By stream, so that a slow one holds back no other's blocks. No queue is empty.
    std::map<std::optional<std::uint64_t>, std::deque<Block>> pending_;
    std::vector<Block> exported_;
    Total all_;
    std::uint64_t ready_bytes_ = 0;
    std::uint64_t exported_bytes_ = 0;
};

/// With their context current. Waits for whatever still uses them, and is safe beside a capture.
void free_blocks(const std::vector<Block>& blocks) noexcept;

}  // namespace mrcudapy::detail
