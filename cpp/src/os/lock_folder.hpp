#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

namespace mrcudapy::detail {

/// A folder whose byte offsets can be marked, for all processes to see.
///
/// A mark is a read lock on the folder itself that belongs to the open file (F_OFD_SETLK). So it
/// passes through fork and exec, and the kernel drops it with its last holder. Nothing inside the
/// folder is ever opened, made or removed, and read permission is enough.
class LockFolder {
public:
    /// MRCUDAPY_LOCK_DIR, or else /dev: every user can read it, and schedulers that give each job
    /// its own /tmp leave it shared. A missing folder is made if `create`, else it has no marks.
    explicit LockFolder(bool create);

    /// Never waits: marks do not exclude each other.
    void mark(std::int64_t offset) const;
    /// For this process and every one that inherited them.
    void clear_own_marks() const;
    /// The marks of other LockFolders in [first, last]. Another program's lock gives -1.
    std::vector<std::int64_t> marks_between(std::int64_t first, std::int64_t last) const;
    void keep_across_exec() const;

    /// Takes turns with other processes, as a courtesy: after a second it goes ahead regardless.
    class Turn {
    public:
        explicit Turn(const LockFolder& folder);
        ~Turn();
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;

    private:
        int descriptor_;
    };

private:
    std::string path_;
    Descriptor folder_;
};

}  // namespace mrcudapy::detail
