#include "os/cpu.hpp"

#include <pthread.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "os/files.hpp"

namespace mrcudapy::detail {
namespace {

/// Whole CPUs that one cgroup allows, in version 2's files or version 1's.
int quota_in(const std::string& group) {
    const auto read = [](const std::string& path) {
        return read_system_file("/sys/fs/cgroup" + path).value_or("");
    };
    std::string text = read(group + "/cpu.max");
    if (text.empty())
        text = cat(read("/cpu" + group + "/cpu.cfs_quota_us"), " ",
                   read("/cpu" + group + "/cpu.cfs_period_us"));
    const auto parts = split(text, ' ');
    const auto quota = parse_unsigned(parts.front());
    const auto period = parse_unsigned(parts.back()).value_or(0);
    if (!quota || period == 0) return CPU_SETSIZE;
    return static_cast<int>(std::clamp<std::uint64_t>(*quota / period, 1, CPU_SETSIZE));
}

int cpu_quota() {
    int quota = quota_in("");
    const std::string groups = read_system_file("/proc/self/cgroup").value_or("");
    for (const std::string_view line : split(groups, '\n')) {
        const auto parts = split(line, ':');
        if (parts.size() != 3 ||
            !(parts[1].empty() || std::ranges::count(split(parts[1], ','), "cpu") != 0))
            continue;
        for (std::filesystem::path group = parts[2]; group.has_relative_path();
             group = group.parent_path()) {
            quota = std::min(quota, quota_in(group));
        }
    }
    return quota;
}

}  // namespace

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
