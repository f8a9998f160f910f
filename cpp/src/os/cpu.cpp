#include "os/cpu.hpp"

#include <pthread.h>

#include <algorithm>

#include "base/text.hpp"
#include "os/cgroup.hpp"

namespace mrcudapy::detail {

CpuSet CpuSet::of_this_thread() {
    CpuSet cpus;
    sched_getaffinity(0, sizeof cpus.set_, &cpus.set_);
    return cpus;
}

CpuSet CpuSet::narrowed_to(const std::vector<int>& cpus) const {
    CpuSet common;
    for (const int cpu : cpus) {
        if (cpu >= 0 && cpu < CPU_SETSIZE && CPU_ISSET(cpu, &set_)) CPU_SET(cpu, &common.set_);
    }
    return CPU_COUNT(&common.set_) > 0 ? common : *this;
}

int CpuSet::usable_count() const {
    static const int quota = cpu_quota();
    // The set is empty if the machine has more CPUs than it can hold.
    const int count = CPU_COUNT(&set_);
    return count == 0 ? quota : std::min(count, quota);
}

void CpuSet::apply_to_this_thread() const { sched_setaffinity(0, sizeof set_, &set_); }

std::thread start_thread(const char* name, std::function<void()> body) {
    return std::thread([name, body = std::move(body)] {
        pthread_setname_np(pthread_self(), name);
        body();
    });
}

}  // namespace mrcudapy::detail
