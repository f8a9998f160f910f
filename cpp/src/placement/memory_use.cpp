#include "placement/memory_use.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "placement/lease_protocol.hpp"
#include "placement/requirements.hpp"
#include "survey/cuda_inventory.hpp"

namespace mrcudapy::detail {
namespace {

/// By pid, what each holder was promised.
using Holders = std::map<std::string, std::uint64_t>;

/// The process itself, or else the nearest that started it.
Holders::iterator holder_of(std::uint32_t pid, Holders& holders) {
    if (holders.empty()) return holders.end();
    return holders.find(nearest_ancestor(cat(pid), [&](const std::string& each) {
                            return holders.contains(each);
                        }).value_or(""));
}

bool is_this_process(const GpuProcess& process) { return std::cmp_equal(process.pid, getpid()); }

}  // namespace

bool is_used_only_here(const Gpu& gpu) {
    if (!gpu.processes || gpu.processes->size() != 1) return false;
    // In a container, the driver may give the host's number for it.
    return is_this_process(gpu.processes->front()) || has_context_on(gpu.uuid);
}

MemoryUse memory_use(const Gpu& gpu, const LockFolder* folder) {
    const std::uint64_t used = used_memory(gpu).value_or(0);
    MemoryUse use{.unleased = used};
    if (!gpu.processes || gpu.processes->empty()) return use;
    Holders holders;
    for (const Mark hold : folder != nullptr ? holds_on(*folder, gpu.uuid) : std::vector<Mark>{}) {
        if (const auto pid = pid_of(hold); pid && proven_owner(*folder, hold, *pid))
            holders[cat(*pid)] += promised_to(*folder, hold);
    }
    const bool alone = is_used_only_here(gpu);
    for (const GpuProcess& process : *gpu.processes) {
        const bool own = alone || is_this_process(process);
        const auto holder = holder_of(own ? getpid() : process.pid, holders);
        const bool leased = holder != holders.end();
        const std::uint64_t bytes = std::min(
            use.unleased, process.used_memory.value_or(gpu.processes->size() == 1 ? used : 0));
        if (leased) {
            const std::uint64_t taken = std::min(bytes, holder->second);
            holder->second -= taken;
            use.redeemed += taken;
        }
        use.unleased -= own || leased ? bytes : 0;
        if (!own && !leased) use.strangers.push_back(process);
    }
    return use;
}

std::uint64_t unpromised_memory(const Gpu& gpu, const LockFolder& folder) {
    const std::uint64_t free = gpu.free_memory.value_or(0);
    std::uint64_t owed = promised_memory(folder, gpu);
    if (owed != 0) owed -= std::min(owed, memory_use(gpu, &folder).redeemed);
    return free - std::min(free, owed);
}

}  // namespace mrcudapy::detail
