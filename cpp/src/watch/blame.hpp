#pragma once

#include <vector>

#include "mrcudapy/gpu.hpp"
#include "mrcudapy/waiting.hpp"
#include "mrcudapy/watch_report.hpp"

// Whose fault it was, by the rules in docs/watching.md. `gpus` are the records from before the job,
// in the order of the report's.

namespace mrcudapy::detail {

/// Whether the GPU itself is broken. Other errors, such as a lapsed licence, are its surroundings'.
bool is_fault_of_the_card(const Finding& finding);

struct CardFault {
    Finding finding;
    std::optional<std::string> quarantine_error;
};

/// Quarantines the GPU that this finding is about.
CardFault quarantine_for(const Finding& finding, const std::vector<Gpu>& gpus);

void blame_hardware(WatchReport& report, const CardFault& fault);

/// For a job that failed, though no fault was seen while it ran. It may run a self-test,
/// unless there is no `timeout`, which means that the driver hangs.
void blame_failure(WatchReport& report, const std::vector<Gpu>& gpus,
                   std::optional<Seconds> timeout);

}  // namespace mrcudapy::detail
