#include "pool/job_waits.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace mrcudapy::detail {

namespace {

std::mutex mutex;

std::vector<const JobWait*>& waits() {
    static auto& all = *new std::vector<const JobWait*>;
    return all;
}

}  // namespace

bool JobWait::leads_to(const PoolJob* from, const PoolJob* to) {
    return from == to || std::ranges::any_of(waits(), [&](const JobWait* wait) {
               return wait->waiter_ == from && leads_to(wait->awaited_, to);
           });
}

JobWait::JobWait(const PoolJob* waiter, const PoolJob& awaited)
    : waiter_(waiter), awaited_(&awaited) {
    if (waiter_ == nullptr) return;
    const std::scoped_lock lock(mutex);
    if (leads_to(awaited_, waiter_))
        throw std::logic_error(
            "the jobs of two pools are waiting for each other, so neither could end");
    waits().push_back(this);
}

JobWait::~JobWait() {
    if (waiter_ == nullptr) return;
    const std::scoped_lock lock(mutex);
    std::erase(waits(), this);
}

}  // namespace mrcudapy::detail
