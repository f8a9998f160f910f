#pragma once

#include "machine/machine_fields.hpp"
#include "os/helper.hpp"

// watch()'s job in the helper.

namespace mrcudapy::detail {

struct WatchOrder {
    /// What their records hold is not news.
    std::vector<Gpu> gpus;
    /// The UUIDs of those on which the caller has a context.
    std::vector<std::string> in_use;
};

const Type& describe(Of<WatchOrder>);

/// What the caller sends to end it.
constexpr char job_succeeded = 's';
constexpr char job_failed = 'f';

/// The argument is a WatchOrder. Replies with a WatchReport that has no blame: once it listens,
/// when there is news, now and then, and at the end.
MRCUDAPY_API void serve_watch(std::string_view argument, const Reply& reply);

}  // namespace mrcudapy::detail
