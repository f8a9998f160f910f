#include "os/lock_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/deadline.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

/// More than any honest use makes in one range.
constexpr std::size_t max_marks = 256;

struct flock range(short type, std::int64_t first, std::int64_t length) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = length, .l_pid = 0};
}

}  // namespace

LockFolder::LockFolder(bool create)
    : path_(environment_variable("MRCUDAPY_LOCK_DIR").value_or("")) {
    if (path_.empty()) path_ = "/dev";
    const bool made = create && mkdir(path_.c_str(), 0755) == 0;
    const Descriptor opened(
        open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | (made ? O_NOFOLLOW : 0)));
    if (!opened) {
        if (create || errno != ENOENT) fail_on_file("open the lock folder", path_);
        return;
    }
    if (made)
        fchmod(opened.get(), 0755);  // Whatever the umask, other users must be able to read it.
    // Above the numbers that shell scripts redirect, so that a job does not close it by accident.
    folder_ = Descriptor(fcntl(opened.get(), F_DUPFD_CLOEXEC, 20));
    if (!folder_) fail_on_file("open the lock folder", path_);
}

void LockFolder::mark(std::int64_t offset) const {
    struct flock lock = range(F_RDLCK, offset, 1);
    if (fcntl(folder_.get(), F_OFD_SETLK, &lock) != 0) fail_on_file("lock the folder", path_);
}

void LockFolder::clear_own_marks() const {
    struct flock all = range(F_UNLCK, 0, 0);
    fcntl(folder_.get(), F_OFD_SETLK, &all);
}

std::vector<std::int64_t> LockFolder::marks_between(std::int64_t first, std::int64_t last) const {
    std::vector<std::int64_t> marks;
    std::vector<std::pair<std::int64_t, std::int64_t>> unsearched{{first, last}};
    while (folder_ && !unsearched.empty() && marks.size() < max_marks) {
        const auto [low, high] = unsearched.back();
        unsearched.pop_back();
        // The kernel names any one lock that a write lock would meet.
        struct flock found = range(F_WRLCK, low, high - low + 1);
        if (fcntl(folder_.get(), F_OFD_GETLK, &found) != 0)
            fail_on_file("read the locks on", path_);
        if (found.l_type == F_UNLCK) continue;
        if (found.l_len != 1) return {-1};
        marks.push_back(found.l_start);
        if (found.l_start > low) unsearched.emplace_back(low, found.l_start - 1);
        if (found.l_start < high) unsearched.emplace_back(found.l_start + 1, high);
    }
    return marks;
}

void LockFolder::keep_across_exec() const { fcntl(folder_.get(), F_SETFD, 0); }

LockFolder::Turn::Turn(const LockFolder& folder) : descriptor_(folder.folder_.get()) {
    const Deadline patience(Seconds(1));
    while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           !patience.passed()) {
        sleep_interruptibly(std::chrono::milliseconds(1));
    }
}

LockFolder::Turn::~Turn() { flock(descriptor_, LOCK_UN); }

}  // namespace mrcudapy::detail
