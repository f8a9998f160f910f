#include "mrcudapy/array_use.hpp"

#include "base/text.hpp"
#include "memory/ordering.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

std::optional<Device> shared_device(const std::vector<AnyArray>& arrays) {
    std::optional<Device> shared;
    for (const AnyArray& array : arrays) {
        const auto home = array.device();
        if (!shared) shared = home;
        if (home && home != shared)
            throw std::invalid_argument(
                cat("the arrays are on ", to_string(*shared), " and on ", to_string(*home)));
    }
    return shared;
}

}  // namespace

struct ArrayUse::State {
    State(std::vector<AnyArray> given, Stream named)
        : arrays(std::move(given)),
          active(std::in_place, choose_device(shared_device(arrays), named)),
          device((*active)->device) {
        std::vector<Buffer*> ours;
        std::vector<const ForeignArray*> theirs;
        for (const AnyArray& array : arrays) {
            if (array.ours() != nullptr) ours.push_back(array.ours()->view().buffer.get());
            if (array.theirs() != nullptr) theirs.push_back(array.theirs());
        }
        vouched = Vouched{named != no_stream};
        if (const State* outer = open().empty() ? nullptr : open().back();
            outer != nullptr && outer->device == device &&
            (named == no_stream || named == outer->stream)) {
            named = outer->stream;
            vouched = outer->vouched;
        }
        work.emplace(*active, named, std::move(ours), std::move(theirs), Unnamed::theirs, vouched);
        work->allow_nesting();
        stream = reinterpret_cast<Stream>(work->stream());
        open().push_back(this);
    }

    /// This thread's, innermost last.
    static std::vector<const State*>& open() {
        thread_local std::vector<const State*> uses;
        return uses;
    }

    std::vector<AnyArray> arrays;
    std::optional<ActiveContext> active;
    Device device;
    std::optional<QueuedWork> work;
    Stream stream = 0;
    Vouched vouched = Vouched::no;
};

ArrayUse::ArrayUse(std::vector<AnyArray> arrays, Stream stream)
    : state_(std::make_unique<State>(std::move(arrays), stream)) {}

ArrayUse::~ArrayUse() {
    try {
        finish();
    } catch (const std::exception&) {
        return;  // The work has then been waited for, or the device is unusable.
    }
}

Stream ArrayUse::stream() const noexcept { return state_->stream; }
Device ArrayUse::device() const noexcept { return state_->device; }

void ArrayUse::finish() {
    if (!state_->work) return;
    const std::unique_ptr<State, void (*)(State*)> ending(state_.get(), [](State* state) {
        std::erase(State::open(), state);
        state->work.reset();
        state->active.reset();
    });
    std::optional<DeviceGuard> guard;  // The caller may have changed the device.
    if (current_device() != state_->device) guard.emplace(state_->device);
    state_->work->queued();
}

}  // namespace mrcudapy
