#include "memory/ordering.hpp"

#include <algorithm>
#include <atomic>

#include "base/waiting.hpp"
#include "driver/cuda_error.hpp"
#include "memory/keep_alive.hpp"
#include "memory/release_scope.hpp"

namespace mrcudapy::detail {

namespace {

BufferLock wait_for_lock(Buffer& buffer) {
    BufferLock held(buffer.mutex, std::try_to_lock);
    if (held) return held;
    wait_unlocked([&] {
        while (!held.try_lock_until(std::chrono::system_clock::now() + interrupt_interval))
            check_interrupt();
    });
    return held;
}

/// Makes what an enclosing ArrayUse has queued so far the last use.
void catch_up(const ActiveContext& active, Buffer& buffer) {
    if (buffer.open_stream == nullptr) return;
    const auto now = std::make_shared<Event>(active->events);
    now->record(*buffer.open_stream);
    (buffer.open_stream->capture ? buffer.last_captured_use : buffer.last_use) = now;
}

BufferLock lock(const ActiveContext& active, Buffer& buffer) {
    active.require_life(buffer.context, "an array");
    BufferLock held = wait_for_lock(buffer);
    catch_up(active, buffer);
    return held;
}

/// Moves the last use of each exported buffer to after all work in the context.
void cover_exports(const ActiveContext& active, std::span<Buffer* const> buffers) {
    std::vector<std::pair<Buffer*, std::uint64_t>> exported;
    for (Buffer* buffer : buffers) {
        if (buffer->exported()) exported.emplace_back(buffer, buffer->exports_ended);
    }
    if (exported.empty()) return;
    const SharedEvent all_work = Event::after_all_work(active->events);
    for (const auto& [buffer, ended] : exported) {
        buffer->last_use = all_work;
        buffer->exports_settled = ended;
    }
}

bool must_keep(const ForeignArray& array) {
    return array.owner && !(array.stream && array.freed_in_order);
}

void finish_last_use(Buffer& buffer) {
    if (buffer.last_use) buffer.last_use->wait();
    buffer.last_use = nullptr;
}

void follow_last_use(Buffer& buffer, const StreamInfo& stream) {
    if (!stream.capture) {
        if (buffer.last_use) buffer.last_use->hold_back(stream);
        return;
    }
    // A graph cannot wait for work outside it, so that must finish before any replay can begin.
    finish_last_use(buffer);
    const SharedEvent& captured = buffer.last_captured_use;
    if (captured && captured->place().capture == stream.capture) captured->hold_back(stream);
}

}  // namespace

void wait_for_stream(const ActiveContext& active, Stream stream) {
    const StreamInfo named = inspect(stream, active->device);
    refuse_capture(named, "wait for an array");
    Event now(active->events);
    now.record(named);
    now.wait();
}

BufferLock wait_for_turn(const ActiveContext& active, Buffer& buffer, Stream stream) {
    BufferLock held = lock(active, buffer);
    if (stream == no_stream) {
        cover_exports(active, std::array{&buffer});
    } else if (buffer.exported()) {
        wait_for_stream(active, stream);
    }
    finish_last_use(buffer);
    return held;
}

BufferLock hand_over(const ActiveContext& active, Buffer& buffer, Stream consumer,
                     Vouched vouched) {
    BufferLock held = lock(active, buffer);
    // Touching the legacy stream fails beside some captures, so not without need.
    if (is_legacy(consumer) && !buffer.last_use && !buffer.exported()) return held;
    const StreamInfo stream = inspect(consumer, active->device);
    if (vouched == Vouched::no && !stream.capture) cover_exports(active, std::array{&buffer});
    follow_last_use(buffer, stream);
    if (stream.capture) keep_with_graph(stream.graph, {std::make_shared<Export>(buffer)});
    return held;
}

QueuedWork::QueuedWork(const ActiveContext& active, Stream stream, std::vector<Buffer*> ours,
                       std::vector<const ForeignArray*> theirs, Unnamed unnamed, Vouched vouched)
    : active_(active), ours_(std::move(ours)), theirs_(std::move(theirs)) {
    choose_streams(stream, unnamed);
    if (ours_.empty() && theirs_.empty()) return;

    lock_all();
    if ((stream == no_stream || vouched == Vouched::no) && !stream_.capture)
        cover_exports(active, ours_);
    for (Buffer* buffer : ours_) follow_last_use(*buffer, stream_);
    for (const StreamInfo& neighbour : neighbours_) {
        Event now(active->events);
        now.record(neighbour);
        now.hold_back(stream_);
    }
    if (stream_.capture) keep_for_graph();
    const auto needs_event = [](const ForeignArray* array) {
        return array->synchronous || must_keep(*array);
    };
    if (!ours_.empty() || !neighbours_.empty() || std::ranges::any_of(theirs_, needs_event))
        finished_ = std::make_shared<Event>(active->events);
}

void QueuedWork::lock_all() {
    std::ranges::sort(ours_);
    ours_.erase(std::unique(ours_.begin(), ours_.end()), ours_.end());
    for (const Buffer* buffer : ours_) active_.require_life(buffer->context, "an array");
    locks_.reserve(ours_.size());
    // It holds none while it waits, because an ArrayUse may hold one array and then ask for
    // another.
    for (std::size_t next = 0; locks_.size() < ours_.size(); next = (next + 1) % ours_.size()) {
        BufferLock held(ours_[next]->mutex, std::try_to_lock);
        if (!held) {
            locks_.clear();
            held = wait_for_lock(*ours_[next]);
        }
        locks_.push_back(std::move(held));
    }
    for (Buffer* buffer : ours_) catch_up(active_, *buffer);
}

void QueuedWork::allow_nesting() {
    for (Buffer* buffer : ours_) {
        if (buffer->open_stream == nullptr) buffer->open_stream = &stream_;
    }
}

void QueuedWork::unlock() {
    if (locks_.empty()) return;
    for (Buffer* buffer : ours_) {
        if (buffer->open_stream == &stream_) buffer->open_stream = nullptr;
    }
    locks_.clear();
}

void QueuedWork::choose_streams(Stream named, Unnamed unnamed) {
    const Device& device = active_->device;
    bool legacy = false;
    for (const ForeignArray* array : theirs_) {
        if (!array->stream) continue;
        legacy = legacy || is_legacy(*array->stream);
        const auto same = [&](const StreamInfo& known) {
            return reinterpret_cast<Stream>(known.handle) == array->stream;
        };
        if (!is_legacy(*array->stream) && std::ranges::none_of(neighbours_, same))
            neighbours_.push_back(inspect(*array->stream, device));
    }
    const auto capturing = std::ranges::find_if(
        neighbours_, [](const StreamInfo& each) { return each.capture.has_value(); });
    const auto followed = capturing == neighbours_.end() && unnamed == Unnamed::theirs
                              ? neighbours_.begin()
                              : capturing;
    stream_ =
        named == no_stream && followed != neighbours_.end() ? *followed : inspect(named, device);
    if (capturing != neighbours_.end() && capturing->capture != stream_.capture) {
        fail(cudaErrorStreamCaptureIsolation, cat("queue work on stream ", named),
             "The current stream of an argument's library is being captured into a graph, and this "
             "one is not part of that. Name that stream, or none");
    }
    // A graph has no order with streams outside it, until its user replays it on one.
    std::erase_if(neighbours_, [&](const StreamInfo& each) {
        return each.handle == stream_.handle || each.capture != stream_.capture;
    });
    if (legacy && !stream_.capture && stream_.handle != cudaStreamLegacy)
        neighbours_.push_back(inspect(legacy_stream, device));
}

void QueuedWork::keep_for_graph() const {
    std::vector<std::shared_ptr<void>> owners;
    owners.reserve(ours_.size() + theirs_.size());
    for (Buffer* buffer : ours_) owners.push_back(std::make_shared<Export>(*buffer));
    for (const ForeignArray* array : theirs_) {
        const auto own = [&](const StreamInfo& each) {
            return reinterpret_cast<Stream>(each.handle) == array->stream;
        };
        // A library that is capturing decides what its graph keeps.
        if (!array->freed_in_order || !(own(stream_) || std::ranges::any_of(neighbours_, own)))
            owners.push_back(array->owner);
    }
    keep_with_graph(stream_.graph, std::move(owners));
}

void QueuedWork::queued() {
    if (!finished_) return;
    // Drawn between the launch and its event, so the event covers every launch with a lower one.
    static std::atomic<std::uint64_t> launches = 0;
    const std::uint64_t serial = ++launches;
    try {
        finished_->record(stream_);
        for (Buffer* buffer : ours_) {
            (stream_.capture ? buffer->last_captured_use : buffer->last_use) = finished_;
            const StreamInfo* outer = buffer->open_stream;
            if (outer != nullptr && outer != &stream_ && outer->capture == stream_.capture)
                finished_->hold_back(*outer);
        }
        for (const StreamInfo& neighbour : neighbours_) finished_->hold_back(neighbour);
    } catch (...) {
        // The work will run, and nothing else now stands between it and the arrays' next use.
        if (!stream_.capture) cudaStreamSynchronize(stream_.handle);
        throw;
    }
    unlock();
    if (stream_.capture || theirs_.empty()) return;
    if (std::ranges::any_of(theirs_, &ForeignArray::synchronous)) return finished_->wait();
    std::erase_if(theirs_, [](const ForeignArray* array) { return !must_keep(*array); });
    keep_until(finished_, serial, theirs_, *active_);
}

}  // namespace mrcudapy::detail
