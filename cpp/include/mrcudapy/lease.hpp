#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/machine.hpp"
#include "mrcudapy/requirements.hpp"
#include "mrcudapy/waiting.hpp"

namespace mrcudapy {

/// Called when a request starts to wait, and when it learns that it has moved, with the number of
/// waiters ahead of it. If it throws, the wait ends with that exception.
using OnWait = std::function<void(int ahead)>;

/// GPUs reserved against other jobs that also lease. It stops no one who does not ask.
///
/// While it is held, its GPUs are the default for calls and pools that name none. It ends at
/// release(), when it is destroyed, or when this process and its forked children have all ended.
class MRCUDAPY_API Lease {
public:
    /// As lease().
    explicit Lease(const Requirements& need, Seconds timeout = Seconds(0), int share = 1,
                   const std::string& label = {}, const OnWait& on_wait = {});
    Lease(Lease&&) noexcept;
    Lease& operator=(Lease&&) noexcept;
    ~Lease();

    const std::vector<Gpu>& gpus() const noexcept;
    /// Their handles in this process. Cost: describe.
    std::vector<Device> devices() const;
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

/// Selects and reserves in one step, all or nothing. Requests that wait are served in the order in
/// which they came. `share` is the most holders that each GPU may have, 1 to 64. `label`, of up to
/// 120 bytes, is shown to every user of the machine. Throws SelectionError after `timeout`, or at
/// once if waiting cannot help. Unless `need.min_free_memory` is given, it waits for a GPU over
/// half of whose memory is used by jobs with no lease. Cost: survey.
[[nodiscard]] MRCUDAPY_API Lease lease(const Requirements& need = {}, Seconds timeout = Seconds(0),
                                       int share = 1, const std::string& label = {},
                                       const OnWait& on_wait = {});

struct LeaseHolder {
    /// As its own container numbers it. Empty for a lock that another program made.
    std::optional<int> pid;
    int share = 1;
    /// Known if that process can be seen from here.
    std::optional<std::string> user;
    std::optional<std::string> command;
    std::optional<std::string> command_line;
    /// The rest are empty if the holder left no note, as another program does not.
    std::optional<std::string> label;
    /// When it was granted, in seconds since 1970.
    std::optional<double> since;
    /// How many GPUs it asked for.
    std::optional<int> count;
    /// All that it asked for, for people to read.
    std::optional<std::string> request;

    bool operator==(const LeaseHolder&) const = default;
};

/// Who holds a GPU now. Throws SnapshotError unless it is live. Cost: survey.
MRCUDAPY_API std::vector<LeaseHolder> lease_holders(const Gpu& gpu);

/// The processes in a GPU's record that belong to no lease, apart from this one. Throws
/// SnapshotError unless it is live. Cost: survey.
MRCUDAPY_API std::vector<GpuProcess> unleased_processes(const Gpu& gpu);

/// The bytes in use that the driver does not list under a lease or under this process. It is 0
/// where the driver does not tell. Throws SnapshotError unless the GPU is live. Cost: survey.
MRCUDAPY_API std::uint64_t unleased_memory(const Gpu& gpu);

/// A request in the queue. Its fields are as LeaseHolder's.
struct LeaseWaiter {
    int pid = 0;
    int share = 1;
    std::optional<std::string> user;
    std::optional<std::string> command;
    std::optional<std::string> command_line;
    std::optional<std::string> label;
    /// When it began to wait.
    double since = 0;
    int count = 1;
    std::string request;
    /// The GPUs that it could use, which no later request may take. Empty while it is stopped, or
    /// waits for something other than leases.
    std::vector<std::string> uuids;
    /// It keeps its place, but others pass it.
    bool stopped = false;

    bool operator==(const LeaseWaiter&) const = default;
};

/// Who waits for a lease, in order of service. Throws SnapshotError unless `machine` is live.
/// Cost: survey.
MRCUDAPY_API std::vector<LeaseWaiter> lease_waiters();
MRCUDAPY_API std::vector<LeaseWaiter> lease_waiters(const Machine& machine);

/// Those of `gpus` that this process's leases make the default; all of them if it holds none.
MRCUDAPY_API std::vector<Gpu> within_lease(std::vector<Gpu> gpus);

}  // namespace mrcudapy
