#include "kernel/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/lock_folder.hpp"
#include "os/process.hpp"

// An entry is a line with the checksum of the rest, a line with the key's size, the key, and the
// value. It is written under another name, and then renamed.

namespace mrcudapy::detail {
namespace {

constexpr off_t max_cache_bytes = off_t{256} << 20U;
constexpr std::size_t max_cache_entries = 2000;
constexpr std::string_view entry_suffix = ".kernel";

std::filesystem::path cache_path() {
    if (auto named = environment_variable("MRCUDAPY_CACHE_DIR").value_or(""); !named.empty())
        return named;
    return user_folder("XDG_CACHE_HOME", ".cache");
}

bool is_ours_alone(const Descriptor& file, struct stat& facts) {
    return file && fstat(file.get(), &facts) == 0 && facts.st_uid == geteuid() &&
           (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string entry_name(std::string_view key) { return cat(stable_hash(key), entry_suffix); }
std::string entry_head(std::string_view key) { return cat(key.size(), "\n", key); }

}  // namespace

DiskCache::DiskCache() : path_(cache_path()) {
    std::filesystem::path above = std::filesystem::path(path_).parent_path();
    std::error_code error;
    // Root, with another user's HOME, must leave nothing there that the user cannot remove.
    struct stat facts{};
    while (above.has_relative_path() && stat(above.c_str(), &facts) != 0)
        above = above.parent_path();
    if (geteuid() != 0 || facts.st_uid == 0) {
        if (!path_exists(path_))
            std::filesystem::create_directories(
                std::filesystem::path(path_ + "/").parent_path().parent_path(), error);
        mkdir(path_.c_str(), 0700);
    }
    folder_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!is_ours_alone(folder_, facts)) folder_ = Descriptor();
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
    const Descriptor file(openat(folder_.get(), entry_name(key).c_str(),
                                 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat facts{};
    if (!is_ours_alone(file, facts) || facts.st_size > max_cache_bytes) return std::nullopt;
    std::string bytes(facts.st_size, '\0');
    if (read(file.get(), bytes.data(), bytes.size()) != facts.st_size) return std::nullopt;
    const std::size_t line = bytes.find('\n');
    const std::string_view rest = std::string_view(bytes).substr(line + 1);
    const std::string head = entry_head(key);
    if (!rest.starts_with(head) || bytes.substr(0, line) != cat(stable_hash(rest)))
        return std::nullopt;
    futimens(file.get(), nullptr);
    return std::string(rest.substr(head.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
    const std::string rest = cat(entry_head(key), value);
    const std::string draft = cat(random_bits(48), ".draft", entry_suffix);
    const Descriptor file(
        openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return;
    if (!write_all(file.get(), cat(stable_hash(rest), "\n", rest)) ||
        renameat(folder_.get(), draft.c_str(), folder_.get(), entry_name(key).c_str()) != 0)
        unlinkat(folder_.get(), draft.c_str(), 0);
    trim_to_bounds();
}

void DiskCache::trim_to_bounds() const {
    std::vector<std::tuple<time_t, long, off_t, std::string>> entries;
    for (std::string& name : list_system_folder(path_)) {
        const std::string_view stem = std::string_view(name).substr(0, name.find('.'));
        if (struct stat facts{};
            name.ends_with(entry_suffix) && parse_unsigned(stem) &&
            fstatat(folder_.get(), name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) == 0)
            entries.emplace_back(facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec, facts.st_size,
                                 std::move(name));
    }
    std::ranges::sort(entries, std::greater{});
    off_t total = 0;
    std::size_t count = 0;
    for (const auto& [seconds, nanoseconds, size, name] : entries) {
        total += size;
        if (++count > max_cache_entries || total > max_cache_bytes)
            unlinkat(folder_.get(), name.c_str(), 0);
    }
}

}  // namespace mrcudapy::detail
