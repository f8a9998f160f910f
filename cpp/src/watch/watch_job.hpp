#pragma once

#include "machine/machine_fields.hpp"
#include "mrcudapy/watch_report.hpp"
#include "os/helper.hpp"

// watch()'s job in the helper.

namespace mrcudapy::detail {

/// All that a new helper needs to go on where one that was killed left off.
struct WatchProgress {
    /// It has no blame.
    WatchReport report;
    /// The steady clock and each GPU's energy counter, when the watch began.
    double start_s = 0;
    std::vector<std::optional<std::uint64_t>> first_energies;
};

struct WatchOrder {
    /// What their records hold is not news.
    std::vector<Gpu> gpus;
    /// The UUIDs of those on which the caller has a context.
    std::vector<std::string> in_use;
    std::optional<WatchProgress> earlier;
};

const Type& describe(Of<WatchProgress>);
const Type& describe(Of<WatchOrder>);

/// What the caller sends to end it.
constexpr char job_succeeded = 's';
constexpr char job_failed = 'f';

/// The argument is a WatchOrder. Replies with a WatchProgress: once it listens, when there is
/// news, now and then, and at the end.
MRCUDAPY_API void serve_watch(std::string_view argument, const Reply& reply);

}  // namespace mrcudapy::detail
