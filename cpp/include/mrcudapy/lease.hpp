#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/requirements.hpp"
#include "mrcudapy/waiting.hpp"

namespace mrcudapy {

/// GPUs reserved against other jobs that also lease. It stops no one who does not ask.
///
/// It ends at release(), or else when this object and its copies in forked children are all gone.
/// The kernel ends it if they die.
class MRCUDAPY_API Lease {
public:
    /// As lease().
    explicit Lease(const Requirements& need, Seconds timeout = Seconds(0), int share = 1);
    Lease(Lease&&) noexcept;
    Lease& operator=(Lease&&) noexcept;
    ~Lease();

    const std::vector<Gpu>& gpus() const noexcept;
    /// Variables for a child process, never applied here. Under them gpus()[i] is ordinal i, and
    /// lease() reuses this lease.
    const std::map<std::string, std::string>& environ() const noexcept;
    bool held() const;

    /// Repeating is harmless. In a forked child, it leaves the parent's hold alone.
    void release() const;
    /// Lets the program that this process becomes through exec go on holding it.
    void keep_across_exec() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Selects and reserves in one step, all or nothing. `share` is the most holders that each GPU may
/// have, 1 to 64. Throws SelectionError after `timeout`, or at once if waiting cannot help.
/// Cost: survey.
[[nodiscard]] MRCUDAPY_API Lease lease(const Requirements& need = {}, Seconds timeout = Seconds(0),
                                       int share = 1);

struct LeaseHolder {
    /// As its own container numbers it. Empty for a lock that another program made.
    std::optional<int> pid;
    int share = 1;
    /// Known if that process can be seen from here.
    std::optional<std::string> user;
    std::optional<std::string> command;

    bool operator==(const LeaseHolder&) const = default;
};

/// Who holds a GPU now. Throws SnapshotError unless it is live. Cost: survey.
MRCUDAPY_API std::vector<LeaseHolder> lease_holders(const Gpu& gpu);

}  // namespace mrcudapy
