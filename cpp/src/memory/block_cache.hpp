#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "mrcudapy/device.hpp"

namespace mrcudapy::detail {

/// Who may still be using a block, as bits.
enum Use : unsigned {
    /// A kernel of ours, on the legacy default stream.
    on_legacy_stream = 1,
    /// A kernel of ours, on a stream that the user named.
    on_other_stream = 2,
    /// Anyone: its address has been given out.
    shared = 4,
};

struct Block {
    std::byte* data = nullptr;
    std::size_t size = 0;
    unsigned uses = 0;
};

/// Keeps freed cudaMalloc blocks for reuse. CUDA's own pools would ignore peer access.
class BlockCache {
public:
    explicit BlockCache(const Device& device);

    /// With the context current. Only work on the legacy stream may be pending on the result.
    Block allocate(std::size_t bytes);
    /// Makes no CUDA call. Returns the blocks that no longer fit, for free_blocks().
    [[nodiscard]] std::vector<Block> put(const Block& block);
    /// With the context current. Returns the bytes freed.
    std::uint64_t release();

private:
    std::optional<Block> take(std::size_t size);
    /// With the lock held.
    Block remove(std::list<Block>::iterator entry);

    Device device_;
    std::size_t limit_;
    std::mutex mutex_;
    std::list<Block> oldest_first_;
    std::multimap<std::size_t, std::list<Block>::iterator> by_size_;
    std::size_t held_ = 0;
};

/// With their context current. Waits for whatever still uses them.
void free_blocks(const std::vector<Block>& blocks) noexcept;

}  // namespace mrcudapy::detail
