#include "placement/own_leases.hpp"

#include <pthread.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "mrcudapy/lease.hpp"

namespace mrcudapy {
namespace {

struct Entry {
    std::thread::id taker;
    std::vector<std::string> uuids;
};

struct Registry {
    std::mutex mutex;
    std::map<const void*, Entry> leases;
    std::atomic<bool> empty = true;
};

Registry& registry() {
    static Registry* const all = [] {
        const auto unlock = [] { all->mutex.unlock(); };
        auto* made = new Registry;
        pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
        return made;
    }();
    return *all;
}

std::vector<std::string> leased_by(std::optional<std::thread::id> taker) {
    std::vector<std::string> uuids;
    if (registry().empty) return uuids;
    const std::scoped_lock lock(registry().mutex);
    for (const auto& [lease, entry] : registry().leases) {
        if (!taker || entry.taker == taker)
            uuids.insert(uuids.end(), entry.uuids.begin(), entry.uuids.end());
    }
    return uuids;
}

}  // namespace

void detail::remember_lease(const void* lease, const std::vector<std::string>& uuids) {
    const std::scoped_lock lock(registry().mutex);
    registry().leases[lease] = {std::this_thread::get_id(), uuids};
    registry().empty = false;
}

void detail::forget_lease(const void* lease) {
    const std::scoped_lock lock(registry().mutex);
    registry().leases.erase(lease);
    registry().empty = registry().leases.empty();
}

std::vector<std::string> detail::leased_by_this_thread() {
    return leased_by(std::this_thread::get_id());
}

std::vector<std::string> leased_uuids() { return leased_by(std::nullopt); }

}  // namespace mrcudapy
