#pragma once

#include <optional>
#include <string>
#include <vector>

#include "machine/machine_fields.hpp"
#include "system/helper.hpp"

// A Machine is assembled from what two libraries see.

namespace mrcudapy::detail {

/// What NVML or CUDA says of the GPUs that it sees.
struct View {
    std::optional<std::string> driver_version;
    std::optional<Version> cuda_version;
    /// In NVML's view, a name may be empty and a capability 0.0: unknown.
    std::vector<Gpu> gpus;
    std::vector<FailedGpu> failed;
    /// Over `gpus`.
    PeerMatrix peers{{}, {}};
    bool access_known = true;
    /// Only how that library started.
    Evidence evidence;
};

template <>
struct Fields<View> {
    static constexpr std::tuple list{
        field("driver_version", &View::driver_version, ""),
        field("cuda_version", &View::cuda_version, ""),
        field("gpus", &View::gpus, ""),
        field("failed", &View::failed, ""),
        field("peers", &View::peers, ""),
        field("access_known", &View::access_known, ""),
        field("evidence", &View::evidence, ""),
    };
};

/// Makes only NVML's quick calls.
View read_nvml_view();

/// Starts CUDA in this process.
View read_cuda_view();

/// The UUID digits of CUDA's devices, in order, if any library has started it in this process.
std::optional<std::vector<std::string>> running_cuda_devices();

/// Each replies with a View. NVML's comes twice: without each GPU's status, then with it.
MRCUDAPY_API void serve_nvml_view(std::string_view argument, const Reply& reply);
MRCUDAPY_API void serve_cuda_view(std::string_view argument, const Reply& reply);

/// The job's last reply. A problem is added to `evidence`.
std::optional<View> ask_helper_for_view(const HelperRequest& request, Evidence& evidence);

}  // namespace mrcudapy::detail
