#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "memory/device_resources.hpp"
#include "mrcudapy/device_array.hpp"

namespace mrcudapy::detail {

/// What the copies and views of a DeviceArray share. memory/ordering.hpp keeps its uses in order.
struct Buffer : std::enable_shared_from_this<Buffer> {
    Buffer(const ActiveContext& active, std::size_t nbytes, Fence fence);
    /// Scratch memory for work on `stream` alone.
    Buffer(const ActiveContext& active, std::size_t nbytes, Stream stream);
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    /// Whether work that we did not queue may be using it.
    bool exported() const { return exports_begun != exports_settled; }

    DeviceResources& context;
    const Block block;

    /// An export that never ends, such as a bare address, only begins. One is settled once it has
    /// ended and `last_use` covers all that was queued before that.
    std::atomic<std::uint64_t> exports_begun = 0;
    std::atomic<std::uint64_t> exports_ended = 0;

    /// Guards the rest. Recursive, since a signal's handler may run during a download.
    std::recursive_timed_mutex mutex;
    std::uint64_t exports_settled = 0;
    /// Null if nothing of ours is pending.
    SharedEvent last_use;
    SharedEvent last_captured_use;
    /// Where the lock's holder is queuing work of its own. Only that thread can see it set.
    const StreamInfo* open_stream = nullptr;
};

/// What the copies of a DeviceArray share.
struct ArrayView {
    std::shared_ptr<Buffer> buffer;
    /// Null if it has no elements.
    std::byte* data;
    Shape shape;
    ElementType type;
    std::int64_t size;
};

/// The caller's stream decides whether this is safe beside a capture.
DeviceArray new_array(const ActiveContext& active, Shape shape, const ElementType& type,
                      Stream stream);

/// Keeps a buffer alive while someone else may use it. Any thread may drop it.
class Export {
public:
    explicit Export(Buffer& buffer) : buffer_(buffer.shared_from_this()) {
        ++buffer_->exports_begun;
    }
    ~Export() { ++buffer_->exports_ended; }
    Export(const Export&) = delete;
    Export& operator=(const Export&) = delete;

private:
    std::shared_ptr<Buffer> buffer_;
};

}  // namespace mrcudapy::detail
