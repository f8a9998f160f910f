#include "os/cgroup.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/text.hpp"
#include "os/files.hpp"

namespace mrcudapy::detail {

namespace {

/// This process's group and all above it, as paths below a controller's root.
std::vector<std::string> groups_of(std::string_view controller) {
    std::vector<std::string> groups{""};
    const std::string lines = read_system_file("/proc/self/cgroup").value_or("");
    for (const std::string_view line : split(lines, '\n')) {
        const auto parts = split(line, ':');
        if (parts.size() != 3 ||
            !(parts[1].empty() || std::ranges::count(split(parts[1], ','), controller) != 0))
            continue;
        for (std::filesystem::path group = parts[2]; group.has_relative_path();
             group = group.parent_path())
            groups.push_back(group);
    }
    return groups;
}

std::string setting(const std::string& path) {
    return read_system_file("/sys/fs/cgroup" + path).value_or("");
}

}  // namespace

int cpu_quota() {
    std::uint64_t least = CPU_SETSIZE;
    for (const std::string& group : groups_of("cpu")) {
        std::string text = setting(group + "/cpu.max");
        if (text.empty())
            text = cat(setting("/cpu" + group + "/cpu.cfs_quota_us"), " ",
                       setting("/cpu" + group + "/cpu.cfs_period_us"));
        const auto parts = split(text, ' ');
        const auto quota = parse_unsigned(parts.front());
        const auto period = parse_unsigned(parts.back()).value_or(0);
        if (quota && period != 0) least = std::clamp<std::uint64_t>(*quota / period, 1, least);
    }
    return static_cast<int>(least);
}

std::uint64_t memory_allowance() {
    auto least = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    for (const std::string& group : groups_of("memory")) {
        for (const std::string& path :
             {group + "/memory.max", "/memory" + group + "/memory.limit_in_bytes"})
            least = std::min(least, parse_unsigned(setting(path)).value_or(least));
    }
    return least;
}

}  // namespace mrcudapy::detail
