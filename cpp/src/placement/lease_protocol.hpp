#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/lease.hpp"
#include "os/lock_folder.hpp"

// How processes agree on who holds a GPU, with no daemon and no file.
//
// A mark is a read lock on one byte offset of the lock folder (os/lock_folder.hpp). Read locks
// never exclude each other, so the offset itself is the message. From the top, its 63 bits are:
//
//     29  the region: a hash of the GPU's UUID
//      6  the holder's share, less one
//     22  its pid
//      6  a number that tells its holds apart
//
// To take a GPU, a process lists the marks in that region, adds its own, and lists them again. If
// the shares no longer admit it, it withdraws. Two who race may both withdraw, but cannot both
// stay.
//
// A job's children find its marks in MRCUDAPY_LEASE. They share those, and note which GPU each took
// in a region of the job's own. Region 0 holds a hash of each holder's pid and start time, which
// shows whether a pid means the same process in the reader's container.
//
// Every version of mrcudapy on a machine must agree on this, so it can never change.

namespace mrcudapy::detail {

using Mark = std::int64_t;

constexpr int max_share = 64;
constexpr const char* lease_variable = "MRCUDAPY_LEASE";

/// The holds on one GPU.
struct Occupancy {
    /// Those of unrelated jobs; or, if `inherited`, those of this job's other parts.
    std::vector<Mark> marks;
    /// The hold of the job that started this process.
    std::optional<Mark> inherited;

    /// Whether one more may join, by its own share and by each holder's.
    bool admits(int share) const;
};

Occupancy read_occupancy(const LockFolder& folder, const std::string& uuid);

/// Marks a hold, then looks again, so that two who race cannot both win. Gives the mark that a
/// child would inherit; or nothing, and then the caller must clear its marks.
std::optional<Mark> try_hold(const LockFolder& folder, const std::string& uuid, int share);

/// Lets others tell this process from one with the same pid in another container.
void mark_identity(const LockFolder& folder);

/// Everyone's, this job's included, by pid.
std::vector<LeaseHolder> read_holders(const LockFolder& folder, const std::string& uuid);

/// "pid 7, pid 9"
std::string holders_text(const Occupancy& occupancy);

}  // namespace mrcudapy::detail
