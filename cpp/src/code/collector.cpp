#include "code/collector.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "base/text.hpp"
#include "base/waiting.hpp"
#include "code/disk_file.hpp"
#include "os/files.hpp"

namespace mrcudapy::detail {
namespace {

Binary read_from_disk(const Collector::Path& path) try {
    const DiskFile file(path);
    return read_binary(path, file.bytes());
} catch (const Malformed& error) {
    return {{.path = valid_utf8(path.native()), .problem = error.what()}};
}

}  // namespace

/// What is neither a file nor a folder holds no code, and nor does a link inside that leads
/// nowhere.
void Collector::add(const Path& root) {
    for (std::vector<Path> left{root}; !left.empty();) {
        const Path path = std::move(left.back());
        left.pop_back();
        struct stat facts{};
        if (stat(path.c_str(), &facts) != 0) {
            if (path == root || (errno != ENOENT && errno != ELOOP)) note(path, cannot_read());
        } else if (S_ISDIR(facts.st_mode) && is_new(facts)) {
            list_folder(path, left);
        } else if (S_ISREG(facts.st_mode) && is_new(facts)) {
            add_file(path);
        }
    }
}

void Collector::add_dependency(const Path& path) {
    struct stat facts{};
    if (stat(path.c_str(), &facts) != 0 || !is_new(facts)) return;
    CodeFile file = read_from_disk(path).file;
    file.path = valid_utf8(real_path(path.c_str()).value_or(path));
    file.dependency = true;
    keep(std::move(file));
}

GpuCode Collector::code(const std::string& name, const std::set<std::string>& missing,
                        std::vector<Finding> problems) const {
    GpuCode code{valid_utf8(name), files_, {}, compiled_, std::move(problems)};
    std::ranges::transform(missing, std::back_inserter(code.missing), valid_utf8);
    for (Finding& problem : code.problems) {
        for (std::string* text : {&problem.cause, &problem.evidence, &problem.remedy})
            *text = printable(*text);
    }
    std::ranges::stable_sort(
        code.files, {}, [](const CodeFile& file) { return std::tie(file.dependency, file.path); });
    return code;
}

/// This is what ends a loop of links.
bool Collector::is_new(const struct stat& facts) {
    return seen_.emplace(facts.st_dev, facts.st_ino).second;
}

void Collector::note(const Path& path, const std::string& problem) {
    keep({.path = valid_utf8(path.native()), .problem = valid_utf8(problem)});
}

void Collector::keep(CodeFile file) {
    if (!file.units.empty() || file.cuda_version || file.problem) files_.push_back(std::move(file));
}

/// With readdir, which is several times quicker than std::filesystem on thousands of sources.
void Collector::list_folder(const Path& path, std::vector<Path>& found) {
    check_interrupt();
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
    if (!folder) {
        note(path, cannot_read());
        return;
    }
    const auto before = std::ssize(found);
    while (const dirent* entry = readdir(folder.get())) {
        const std::string_view name = std::begin(entry->d_name);
        if (name == "." || name == ".." || name == "__pycache__" || name == ".git") continue;
        if (entry->d_type == DT_DIR || may_hold_code(name)) found.push_back(path / name);
    }
    std::sort(found.begin() + before, found.end(), std::greater{});
}

void Collector::add_file(const Path& path) {
    check_interrupt();
    if (path.extension() != ".whl") {
        Binary binary = read_from_disk(path);
        compiled_ |= binary.compiled;
        if (binary.needs)
            loadable_.push_back({path, *std::move(binary.needs), !binary.file.units.empty()});
        keep(std::move(binary.file));
    } else if (read_wheel_) {
        compiled_ = true;
        for (CodeFile& file : read_wheel_(path)) keep(std::move(file));
    } else {
        note(path, "is a wheel, which only mrcudapy's Python package reads");
    }
}

}  // namespace mrcudapy::detail
