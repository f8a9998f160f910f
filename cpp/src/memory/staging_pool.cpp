#include "memory/staging_pool.hpp"

#include "base/deadline.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {

void StagingPool::GiveBack::operator()(Channel* channel) const noexcept {
    if (channel != nullptr && std::uncaught_exceptions() > exceptions_) {
        for (const OwnedStream& stream : channel->streams) cudaStreamSynchronize(stream.get());
    }
    const std::scoped_lock lock(pool_->mutex_);
    if (channel != nullptr) pool_->idle_.emplace_back(channel);
    --pool_->borrowed_;
    pool_->returned_.notify_one();
}

StagingPool::Borrowed StagingPool::take(std::unique_lock<std::mutex>& lock) {
    const GiveBack give_back(this);
    ++borrowed_;
    if (!idle_.empty()) {
        Borrowed channel(idle_.back().release(), give_back);
        idle_.pop_back();
        return channel;
    }
    lock.unlock();
    try {
        return {new Channel, give_back};
    } catch (...) {
        give_back(nullptr);
        throw;
    }
}

StagingPool::Borrowed StagingPool::borrow() {
    std::unique_lock lock(mutex_);
    wait_interruptibly(returned_, lock, [&] { return borrowed_ < max_channels; });
    return take(lock);
}

StagingPool::Borrowed StagingPool::try_borrow() {
    std::unique_lock lock(mutex_);
    try {
        return borrowed_ < max_channels ? take(lock) : Borrowed(nullptr, GiveBack());
    } catch (const OutOfMemoryError&) {
        return {nullptr, GiveBack()};
    }
}

void StagingPool::release_idle() {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
}

}  // namespace mrcudapy::detail
