#pragma once

#include <mutex>
#include <vector>

#include "memory/buffer.hpp"
#include "mrcudapy/foreign_array.hpp"

// The rules of docs/streams.md. Each array holds an event after our last use of it, and each new
// use waits for that event and replaces it, all under the array's lock. Captured work runs at some
// replay that we cannot see, so it has an event apart, and its graph counts as an export.

namespace mrcudapy::detail {

using BufferLock = std::unique_lock<std::recursive_timed_mutex>;

/// Waits, on the host, for all that is queued on `stream`. Throws CudaError if it is being
/// captured.
void wait_for_stream(const ActiveContext& active, Stream stream);

/// For work that has finished when its call returns. Waits for the array's earlier uses: if it is
/// exported, those on `stream`, or else on all. Later uses wait for the lock.
[[nodiscard]] BufferLock wait_for_turn(const ActiveContext& active, Buffer& buffer, Stream stream);

/// Whether naming a stream promises that no other is using an exported array.
enum class Vouched : bool { no, yes };

/// Makes `consumer` wait for the array's earlier uses. Begin the export before the lock ends.
[[nodiscard]] BufferLock hand_over(const ActiveContext& active, Buffer& buffer, Stream consumer,
                                   Vouched vouched);

/// Where work goes if no stream is named, and no other library's current one is being captured.
enum class Unnamed : bool { legacy, theirs };

/// For work that is queued. Construct it, queue the work on stream(), then call queued().
class QueuedWork {
public:
    QueuedWork(const ActiveContext& active, Stream stream, std::vector<Buffer*> ours,
               std::vector<const ForeignArray*> theirs, Unnamed unnamed = Unnamed::legacy,
               Vouched vouched = Vouched::yes);
    ~QueuedWork() { unlock(); }
    QueuedWork(const QueuedWork&) = delete;
    QueuedWork& operator=(const QueuedWork&) = delete;

    cudaStream_t stream() const { return stream_.handle; }

    /// For a caller that runs a user's code meanwhile. That code's own calls on these arrays then
    /// come after what is on stream(), and before what is queued there next.
    void allow_nesting();

    void queued();

private:
    void choose_streams(Stream named, Unnamed unnamed);
    void lock_all();
    void unlock();
    void keep_for_graph() const;

    const ActiveContext& active_;
    std::vector<Buffer*> ours_;
    std::vector<const ForeignArray*> theirs_;
    StreamInfo stream_;
    /// The other libraries' current streams, less `stream_`.
    std::vector<StreamInfo> neighbours_;
    std::shared_ptr<Event> finished_;
    std::vector<BufferLock> locks_;
};

}  // namespace mrcudapy::detail
