#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda_handles.hpp"
#include "memory/streams.hpp"

namespace mrcudapy::detail {

class Event;
using SharedEvent = std::shared_ptr<const Event>;

/// One context's spare events. There are never more than were once in use together.
class EventPool {
public:
    void release_idle();

private:
    friend Event;
    std::mutex mutex_;
    std::vector<OwnedEvent> idle_;
};

/// A place in a stream's work. It outlives the stream. Members expect its context to be current,
/// but the destructor makes no CUDA call, so any thread may drop one.
class Event {
public:
    explicit Event(EventPool& pool);
    ~Event();
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;

    /// Once, before it is shared.
    void record(const StreamInfo& stream);

    /// All that is queued in the context, on any stream. It ends any capture there. A driver before
    /// CUDA 12.5 cannot mark that place, so then this waits for it, and gives null.
    static SharedEvent after_all_work(EventPool& pool);

    /// Where it was recorded. Its handle may be dead.
    const StreamInfo& place() const { return place_; }

    /// Neither is for a captured event.
    bool passed() const;
    void wait() const;

    /// Makes the later work of `stream` wait for it, on the device.
    void hold_back(const StreamInfo& stream) const;

private:
    EventPool& pool_;
    OwnedEvent event_;
    StreamInfo place_;
};

}  // namespace mrcudapy::detail
