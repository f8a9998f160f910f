#include "mrcudapy/gpu_code.hpp"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "code/collector.hpp"
#include "code/loader.hpp"
#include "code/processors.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

// Reads a target that is named by its path. code_fit.cpp judges what was read.

namespace mrcudapy {

using namespace detail;
namespace fs = std::filesystem;

namespace {

/// A program is judged in full. What else a library finds is up to the program that will load it,
/// so only a fault in a library that was found counts against it.
GpuCode with_libraries(Collector& collector, const std::string& name, bool is_one_file) {
    using enum LoadFailure::Kind;
    Loader::Copies own;
    for (const auto& each : collector.loadable()) {
        own[each.path.filename()].push_back(each.path);
        if (each.needs.soname != each.path.filename()) own[each.needs.soname].push_back(each.path);
    }
    Loader loader(std::move(own));
    std::set<std::string> missing;
    std::vector<Finding> problems;
    for (const auto& each : collector.loadable()) {
        // Libraries for another processor are looked for in vain on this machine.
        const bool whole = is_one_file && each.needs.is_program &&
                           processor_name(each.needs.machine) == host_processor();
        const Loader::Outcome outcome =
            whole ? loader.start(each.path)
                  : loader.open(each.needs.is_program ? fs::canonical(each.path) : each.path);
        for (const fs::path& path : outcome.files) collector.add_dependency(path);
        for (const LoadFailure& failure : outcome.failures) {
            if (failure.kind == not_found) missing.insert(failure.library);
            // A launcher often sets LD_LIBRARY_PATH, so a library that is missing decides nothing.
            if (failure.kind == not_found || failure.kind == out_of_reach) continue;
            if (failure.library.empty() && !whole) continue;
            Finding problem = explain(failure);
            if (!is_one_file) problem.severity = Severity::warning;
            if (std::ranges::count(problems, problem) == 0) problems.push_back(std::move(problem));
        }
    }
    return collector.code(name, missing, std::move(problems));
}

[[noreturn]] void refuse(const fs::path& path, std::string_view problem) {
    throw std::invalid_argument(cat(printable(path.native()), " ", problem));
}

/// In a folder these are data. Named by themselves, "no GPU code" would mislead.
void refuse_packed(const fs::path& path) {
    const std::string start = read_file(path, 262);
    const bool tar = start.size() == 262 && start.ends_with("ustar");
    for (const std::string_view magic :
         {"PK\3\4", "\x1F\x8B", "\xFD\x37zXZ", "BZh", "\x28\xB5\x2F\xFD"}) {
        if (tar || start.starts_with(magic))
            refuse(path, "is a packed archive, and not a wheel. Unpack it, and read the folder");
    }
}

}  // namespace

GpuCode GpuCode::read(const fs::path& path, const WheelReader& read_wheel) {
    struct stat facts{};
    if (stat(path.c_str(), &facts) != 0 || access(path.c_str(), R_OK) != 0)
        fail_on_file("read", path);
    if (S_ISDIR(facts.st_mode)) return read_all(path, {path}, read_wheel);
    if (!S_ISREG(facts.st_mode)) refuse(path, "is a pipe, a socket or a device, and not a file");
    if (path.extension() != ".whl") refuse_packed(path);

    Collector collector(read_wheel);
    collector.add(path);
    GpuCode code = with_libraries(collector, path, true);
    for (const CodeFile& file : code.files) {
        if (file.problem && file.path == code.name && collector.loadable().empty())
            refuse(path, *file.problem);
    }
    return code;
}

GpuCode GpuCode::read_all(const std::string& name, const std::vector<fs::path>& paths,
                          const WheelReader& read_wheel) {
    Collector collector(read_wheel);
    for (const fs::path& path : paths) {
        if (may_hold_code(path.native()) || fs::is_directory(path)) collector.add(path);
    }
    return with_libraries(collector, name, false);
}

GpuCode GpuCode::of_this_process() {
    std::vector<fs::path> loaded{real_path("/proc/self/exe").value_or("/proc/self/exe")};
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t, void* list) {
            // The program has no name here, and the kernel's own library has no folder.
            const fs::path path = library->dlpi_name;
            if (path.has_parent_path()) static_cast<std::vector<fs::path>*>(list)->push_back(path);
            return 0;
        },
        &loaded);
    Collector collector({});
    for (const fs::path& path : loaded) {
        if (!is_part_of_the_driver(path.filename().native())) collector.add(path);
    }
    return collector.code("this process");
}

}  // namespace mrcudapy
