#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/gpu.hpp"
#include "os/helper_spawn.hpp"
#include "os/lock_folder.hpp"

namespace mrcudapy::detail {

/// Throws unless it is live and visible. `verb` is what would be done to it.
void require_usable(const Gpu& gpu, std::string_view verb);

/// Leases, for as long as a probe runs, those of its GPUs that are free. It waits for none. What
/// this process, or the job that it is part of, holds or uses counts as free.
class Reservation {
public:
    /// With `force`, it looks only at leases.
    Reservation(const std::vector<Gpu>& gpus, bool force, Seconds timeout);
    ~Reservation();
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    /// By UUID, why each of the others is not free, such as "it is leased by pid 7".
    std::map<std::string, std::string> taken;
    /// Set if the driver could not be asked.
    std::optional<HelperProblem> problem;

private:
    LockFolder folder_;
};

}  // namespace mrcudapy::detail
