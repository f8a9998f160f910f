#include "mrcudapy/gpu_code.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <memory>
#include <set>

#include "base/text.hpp"
#include "base/waiting.hpp"
#include "code/code_file.hpp"
#include "code/library_search.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"

// Finds the files of a target. code_file.cpp reads each, and code_fit.cpp judges them.

namespace mrcudapy {

using namespace detail;
namespace fs = std::filesystem;

namespace {

std::string cannot_read() { return "cannot be read: " + std::generic_category().message(errno); }

/// Serves small reads from a window. It maps nothing: a file that shrinks would then be a crash.
class OpenFile {
public:
    /// O_NONBLOCK, in case it has become a pipe since it was looked at.
    explicit OpenFile(const fs::path& path)
        : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)) {}
    explicit operator bool() const { return static_cast<bool>(file_); }

    void read(std::uint64_t offset, std::span<char> out) {
        if (out.size() > window_.size()) {
            fill(offset, out, out.size());
            return;
        }
        if (offset < start_ || offset + out.size() > start_ + filled_) {
            filled_ = 0;
            filled_ = fill(start_ = offset, window_, out.size());
        }
        std::copy_n(window_.begin() + (offset - start_), out.size(), out.begin());
    }

private:
    std::size_t fill(std::uint64_t offset, std::span<char> out, std::size_t least) const {
        const auto size = pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
        if (size < 0) throw Malformed(cannot_read());
        if (std::cmp_less(size, least)) throw Malformed("is shorter than its size says");
        return size;
    }

    Descriptor file_;
    std::array<char, 1024> window_{};
    std::uint64_t start_ = 0;
    std::size_t filled_ = 0;
};

Binary read_from_disk(const fs::path& path, std::uint64_t size) {
    OpenFile file(path);
    if (!file) return {{.path = valid_utf8(path.native()), .problem = cannot_read()}};
    const CodeFile::ReadAt read_at = [&](std::uint64_t offset, std::span<char> out) {
        file.read(offset, out);
    };
    return read_binary(path, ByteRange(read_at, size));
}

/// The driver's own code always suits it, and a machine with no GPU has no driver to find.
bool is_part_of_the_driver(std::string_view name) {
    return name.starts_with("libcuda.so") || name.starts_with("libnvidia-") ||
           name.starts_with("libcudadebugger") || name.starts_with("libnvcuvid");
}

class Collector {
public:
    explicit Collector(GpuCode::WheelReader read_wheel) : read_wheel_(std::move(read_wheel)) {}

    /// What is neither a file nor a folder holds no code, and nor does a link that leads nowhere.
    void add(const fs::path& root) {
        for (std::vector<fs::path> left{root}; !left.empty();) {
            const fs::path path = std::move(left.back());
            left.pop_back();
            struct stat facts{};
            if (stat(path.c_str(), &facts) != 0) {
                if (errno != ENOENT && errno != ELOOP) note(path, cannot_read());
            } else if (S_ISDIR(facts.st_mode) && is_new(facts)) {
                list_folder(path, left);
            } else if (S_ISREG(facts.st_mode) && is_new(facts)) {
                add_file(path, facts.st_size);
            }
        }
    }

    void note(const fs::path& path, const std::string& problem) {
        keep({.path = valid_utf8(path.native()), .problem = valid_utf8(problem)});
    }

    /// Breadth first, as the loader goes. A name that it has loaded once is not looked for again.
    void add_dependencies() {
        for (; !unfollowed_.empty(); unfollowed_.pop_front()) {
            const Needy& file = unfollowed_.front();
            for (const std::string& library : file.needs.libraries) {
                if (!names_.contains(library) && !is_part_of_the_driver(library))
                    (add_library(library, file) ? names_ : missing_).insert(library);
            }
        }
    }

    GpuCode finish(const std::string& name) {
        GpuCode code{valid_utf8(name), std::move(files_), {}, compiled_};
        std::ranges::stable_sort(code.files, {}, [](const CodeFile& file) {
            return std::tie(file.dependency, file.path);
        });
        for (const std::string& library : missing_) {
            if (!names_.contains(library)) code.missing.push_back(valid_utf8(library));
        }
        return code;
    }

private:
    struct Needy {
        fs::path path;
        LoaderNeeds needs;
        LibrarySearch::Folders rpath;
    };

    /// This is what ends a loop of links.
    bool is_new(const struct stat& facts) {
        return seen_.emplace(facts.st_dev, facts.st_ino).second;
    }

    void keep(CodeFile file) {
        if (!file.units.empty() || file.cuda_version || file.problem)
            files_.push_back(std::move(file));
    }

    void keep(const fs::path& path, Binary binary, const LibrarySearch::Folders& inherited) {
        compiled_ |= binary.compiled;
        keep(std::move(binary.file));
        if (!binary.needs.soname.empty()) names_.insert(binary.needs.soname);
        if (binary.needs.libraries.empty()) return;
        auto rpath = LibrarySearch::handed_down(path, binary.needs, inherited);
        unfollowed_.push_back({path, std::move(binary.needs), std::move(rpath)});
    }

    /// With readdir, which is several times quicker than std::filesystem on thousands of sources.
    void list_folder(const fs::path& path, std::vector<fs::path>& found) {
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

    void add_file(const fs::path& path, std::uint64_t size) {
        check_interrupt();
        if (path.extension() != ".whl") {
            // A program's $ORIGIN is where it really is, not where a link to it is.
            Binary binary = read_from_disk(path, size);
            const bool needy = !binary.needs.libraries.empty();
            keep(needy ? fs::path(real_path(path.c_str()).value_or(path)) : path, std::move(binary),
                 {});
        } else if (read_wheel_) {
            compiled_ = true;
            for (CodeFile& file : read_wheel_(path)) keep(std::move(file));
        } else {
            note(path, "is a wheel, which only mrcudapy's Python package reads");
        }
    }

    bool add_library(const std::string& name, const Needy& user) {
        for (const fs::path& path : search_.candidates(name, user.path, user.needs, user.rpath)) {
            struct stat facts{};
            if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) continue;
            if (seen_.contains({facts.st_dev, facts.st_ino})) return true;
            if (!is_for_machine(path, user.needs.machine)) continue;
            is_new(facts);
            Binary binary = read_from_disk(path, facts.st_size);
            binary.file.path = valid_utf8(real_path(path.c_str()).value_or(path));
            binary.file.dependency = true;
            keep(path, std::move(binary), user.rpath);
            return true;
        }
        return false;
    }

    /// The loader passes over a library for another processor. A damaged one stops it.
    static bool is_for_machine(const fs::path& path, int machine) {
        const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        Elf64_Half found = 0;
        return pread(file.get(), &found, sizeof found, offsetof(Elf64_Ehdr, e_machine)) < 2 ||
               found == machine;
    }

    GpuCode::WheelReader read_wheel_;
    LibrarySearch search_;
    std::vector<CodeFile> files_;
    std::set<std::pair<dev_t, ino_t>> seen_;
    std::deque<Needy> unfollowed_;
    std::set<std::string> names_;
    std::set<std::string> missing_;
    bool compiled_ = false;
};

[[noreturn]] void refuse(const fs::path& path, std::string_view problem) {
    throw std::invalid_argument(cat(printable(valid_utf8(path.native())), " ", problem));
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
    collector.add_dependencies();
    GpuCode code = collector.finish(path);
    for (const CodeFile& file : code.files) {
        if (file.problem && file.path == code.name) refuse(path, *file.problem);
    }
    return code;
}

GpuCode GpuCode::read_all(const std::string& name, const std::vector<fs::path>& paths,
                          const WheelReader& read_wheel) {
    Collector collector(read_wheel);
    for (const fs::path& path : paths) {
        if (!may_hold_code(path.native()) && !fs::is_directory(path)) continue;
        if (access(path.c_str(), F_OK) != 0) collector.note(path, cannot_read());
        collector.add(path);
    }
    collector.add_dependencies();
    return collector.finish(name);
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
        if (is_part_of_the_driver(path.filename().native())) continue;
        if (access(path.c_str(), F_OK) != 0) collector.note(path, cannot_read());
        collector.add(path);
    }
    return collector.finish("this process");
}

}  // namespace mrcudapy
