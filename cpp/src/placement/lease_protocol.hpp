#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/lease.hpp"
#include "os/lock_folder.hpp"

// A hold on a GPU is one marked offset in the lock folder. From the top, its 63 bits are a hash of
// the UUID (29), the share less one (6), the pid (22), and a number that keeps it distinct (6).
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
