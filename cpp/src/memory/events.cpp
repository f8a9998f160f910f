#include "memory/events.hpp"

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "memory/release_scope.hpp"

namespace mrcudapy::detail {

namespace {

std::string finishing() { return here("finish the queued work"); }

}  // namespace

void EventPool::release_idle() {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
}

Event::Event(EventPool& pool) : pool_(pool) {
    std::unique_lock lock(pool_.mutex_);
    if (pool_.idle_.empty()) {
        lock.unlock();
        event_ = make_event();
        return;
    }
    event_ = std::move(pool_.idle_.back());
    pool_.idle_.pop_back();
}

Event::~Event() {
    if (running_runtime() == nullptr) {  // A fork may have copied the mutex while it was locked.
        std::ignore = event_.release();
        return;
    }
    // A stream that waits for it keeps the place that it had then, so it can be recorded again.
    const std::scoped_lock lock(pool_.mutex_);
    pool_.idle_.push_back(std::move(event_));
}

void Event::record(const StreamInfo& stream) {
    check(cudaEventRecord(event_.get(), stream.handle), [] { return here("record an event"); });
    place_ = stream;
}

SharedEvent Event::after_all_work(EventPool& pool) {
    const DriverCalls& driver = runtime().driver;
    const auto action = [] { return here("follow the users of exported memory"); };
    if (driver.record_context == nullptr) {
        wait_unlocked([&] { check(cudaDeviceSynchronize(), action); });
        return nullptr;
    }
    auto event = std::make_shared<Event>(pool);
    CUcontext context = nullptr;
    check(driver.get_context(&context), action);
    check(driver.record_context(context, event->event_.get()), action);
    return event;
}

bool Event::passed() const {
    const int code = cudaEventQuery(event_.get());
    if (code != cudaErrorNotReady) check(code, finishing);
    return code == cudaSuccess;
}

void Event::wait() const {
    wait_unlocked([&] { check(cudaEventSynchronize(event_.get()), finishing); });
}

void Event::hold_back(const StreamInfo& stream) const {
    if (stream.id && stream.id == place_.id) return;
    check(cudaStreamWaitEvent(stream.handle, event_.get(), 0),
          [] { return here("make a stream wait"); });
}

}  // namespace mrcudapy::detail
