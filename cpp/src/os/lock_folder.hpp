#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/waiting.hpp"
#include "os/descriptor.hpp"

namespace mrcudapy::detail {

/// An offset in the lock folder. The bits above `region_bits` are its region.
using Mark = std::int64_t;
constexpr int region_bits = 34;
constexpr Mark region_size = Mark{1} << region_bits;
/// Stands for a lock that another program made.
constexpr Mark foreign_lock = -1;

/// The first offset of a key's region. It is never region 0.
Mark region_of(std::string_view key);

/// A random number below 2^`count`, which differs in a forked child.
Mark random_bits(int count);

/// A folder whose byte offsets can be marked, for all processes to see.
///
/// A mark is a read lock on the folder itself that belongs to the open file (F_OFD_SETLK). So it
/// passes through fork and exec, and the kernel drops it with its last holder. Nothing inside the
/// folder is ever opened, made or removed, and read permission is enough.
///
/// A LockFolder sees only the marks of others. Two of its own must not be adjacent, or the kernel
/// joins them.
class LockFolder {
public:
    /// MRCUDAPY_LOCK_DIR, or else /dev: every user can read it, and schedulers that give each job
    /// its own /tmp leave it shared. A missing folder is made if `create`, else it has no marks.
    explicit LockFolder(bool create);

    /// Never waits: marks do not exclude each other.
    void mark(Mark offset) const;
    void unmark(Mark offset) const;
    /// For this process and every one that inherited them.
    void clear_own_marks() const;
    /// Those in [first, first + count), in order; or else a foreign_lock.
    std::vector<Mark> marks(Mark first, Mark count = region_size) const;
    /// One of those, for one system call.
    std::optional<Mark> any_mark(Mark first, Mark count = 1) const;

    /// As mark() and marks(), but these outlast the folder's removal: each is repeated on "/", in a
    /// region that depends on the folder's path.
    void mark_lasting(Mark offset) const;
    std::vector<Mark> lasting_marks(Mark first, Mark count = region_size) const;

    /// Whether its path now leads to another folder, or to none.
    bool replaced() const;
    void keep_across_exec() const;

    /// Takes turns with other processes, as a courtesy: after `patience` it goes ahead regardless.
    class Turn {
    public:
        Turn(const LockFolder& folder, Seconds patience);
        ~Turn();
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;

    private:
        int descriptor_;
    };

private:
    std::string path_;
    Descriptor folder_;
    /// Not open for /dev, which cannot be removed.
    Descriptor root_;
    Mark root_shift_ = 0;
};

}  // namespace mrcudapy::detail
