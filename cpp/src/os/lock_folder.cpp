#include "os/lock_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

/// More than any honest use makes in one range.
constexpr std::size_t max_marks = 1024;

bool set_lock(const Descriptor& folder, short type, Mark first, Mark count) {
    struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    return fcntl(folder.get(), F_OFD_SETLK, &lock) == 0;
}

/// The kernel names any one lock that a write lock would meet.
std::optional<Mark> find_one(const Descriptor& folder, const std::string& path, Mark first,
                             Mark count) {
    if (!folder) return std::nullopt;
    struct flock found{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    if (fcntl(folder.get(), F_OFD_GETLK, &found) != 0) fail_on_file("read the locks on", path);
    if (found.l_type == F_UNLCK) return std::nullopt;
    return found.l_len == 1 ? found.l_start : foreign_lock;
}

std::vector<Mark> find_all(const Descriptor& folder, const std::string& path, Mark first,
                           Mark count) {
    std::vector<Mark> marks;
    std::vector<std::pair<Mark, Mark>> unsearched{{first, count}};
    while (!unsearched.empty() && marks.size() < max_marks) {
        const auto [low, size] = unsearched.back();
        unsearched.pop_back();
        const auto found = size > 0 ? find_one(folder, path, low, size) : std::nullopt;
        if (!found) continue;
        if (*found == foreign_lock) return {foreign_lock};
        marks.push_back(*found);
        const Mark below = *found - low;
        if (size - below > 1) unsearched.emplace_back(*found + 1, size - below - 1);
        unsearched.emplace_back(low, below);
    }
    std::ranges::sort(marks);
    return marks;
}

/// Above the numbers that shell scripts redirect, so that a job does not close it by accident.
Descriptor open_folder(const char* path, int flags) {
    const Descriptor opened(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
    return opened ? Descriptor(fcntl(opened.get(), F_DUPFD_CLOEXEC, 20)) : Descriptor();
}

}  // namespace

Mark region_of(std::string_view key) {
    return static_cast<Mark>(1 + (stable_hash(key) % ((1U << 29U) - 1))) << region_bits;
}

Mark random_bits(int count) {
    std::uint64_t bits = 0;
    if (getentropy(&bits, sizeof bits) != 0) bits = stable_hash(cat(getpid(), " ", std::clock()));
    return static_cast<Mark>(bits >> (64 - count));
}

LockFolder::LockFolder(bool create)
    : path_(environment_variable("MRCUDAPY_LOCK_DIR").value_or("")) {
    if (path_.empty()) path_ = "/dev";
    if (!path_.starts_with('/')) {
        throw std::invalid_argument(
            cat("MRCUDAPY_LOCK_DIR must be an absolute path, not ", in_quotes(path_),
                ": jobs that start in other folders would not see each other's leases"));
    }
    const bool made = create && mkdir(path_.c_str(), 0755) == 0;
    folder_ = open_folder(path_.c_str(), made ? O_NOFOLLOW : 0);
    if (!folder_ && (create || errno != ENOENT)) fail_on_file("open the lock folder", path_);
    if (made) fchmod(folder_.get(), 0755);  // Whatever the umask, other users must read it.
    if (path_ == "/dev") return;
    std::error_code ignored;
    root_shift_ = region_of((std::filesystem::weakly_canonical(path_, ignored) / "").string());
    root_ = open_folder("/", 0);
}

void LockFolder::mark(Mark offset) const {
    if (!set_lock(folder_, F_RDLCK, offset, 1)) fail_on_file("lock the folder", path_);
}

void LockFolder::unmark(Mark offset) const { set_lock(folder_, F_UNLCK, offset, 1); }

void LockFolder::clear_own_marks() const {
    if (root_) set_lock(root_, F_UNLCK, 0, 0);
    set_lock(folder_, F_UNLCK, 0, 0);
}

std::vector<Mark> LockFolder::marks(Mark first, Mark count) const {
    return find_all(folder_, path_, first, count);
}

std::optional<Mark> LockFolder::any_mark(Mark first, Mark count) const {
    return find_one(folder_, path_, first, count);
}

void LockFolder::mark_lasting(Mark offset) const {
    mark(offset);
    if (root_) set_lock(root_, F_RDLCK, offset ^ root_shift_, 1);
}

std::vector<Mark> LockFolder::lasting_marks(Mark first, Mark count) const {
    std::vector<Mark> found = marks(first, count);
    for (const Mark repeated : find_all(root_, "/", first ^ root_shift_, count)) {
        if (repeated != foreign_lock && std::ranges::count(found, repeated ^ root_shift_) == 0)
            found.push_back(repeated ^ root_shift_);
    }
    return found;
}

bool LockFolder::replaced() const {
    struct stat opened{};
    struct stat named{};
    return fstat(folder_.get(), &opened) != 0 || stat(path_.c_str(), &named) != 0 ||
           opened.st_dev != named.st_dev || opened.st_ino != named.st_ino;
}

void LockFolder::keep_across_exec() const {
    fcntl(folder_.get(), F_SETFD, 0);
    if (root_) fcntl(root_.get(), F_SETFD, 0);
}

LockFolder::Turn::Turn(const LockFolder& folder, Seconds patience)
    : descriptor_(folder.folder_.get()) {
    const Deadline deadline(patience);
    while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           !deadline.passed()) {
        sleep_interruptibly(std::chrono::milliseconds(1));
    }
}

LockFolder::Turn::~Turn() { flock(descriptor_, LOCK_UN); }

}  // namespace mrcudapy::detail
