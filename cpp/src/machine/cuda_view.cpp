#include <cuda.h>

#include "device/peer_query.hpp"
#include "device/runtime.hpp"
#include "machine/views.hpp"
#include "mrcudapy/errors.hpp"
#include "system/gather.hpp"
#include "system/identifiers.hpp"
#include "system/libraries.hpp"

namespace mrcudapy::detail {

View read_cuda_view() {
    View view;
    int count = 0;
    try {
        count = runtime().device_count;
        gather_start(view.evidence, 0);
    } catch (const CudaError& error) {
        gather_start(view.evidence, error.code());
    }
    view.cuda_version = view.evidence.libcuda_supports;
    std::vector<Device> working;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
        try {
            const Device device(ordinal);
            view.gpus.push_back({.uuid = device.uuid(),
                                 .name = device.name(),
                                 .compute_capability = device.compute_capability(),
                                 .ordinal = ordinal,
                                 .pci_bus_id = device.pci_bus_id(),
                                 .total_memory = device.total_memory(),
                                 .compute_mode = device.compute_mode(),
                                 .attributes = device.attributes()});
            working.push_back(device);
        } catch (const CudaError& error) {
            view.failed.push_back({ordinal, error.what()});
        }
    }
    view.peers = query_peers(working);
    return view;
}

std::optional<std::vector<std::string>> running_cuda_devices() {
    // Unlike the runtime's calls, these do not start CUDA; they fail if it has not started.
    const Library driver = Library::if_loaded("libcuda.so.1");
    auto* get_count = driver.find<CUresult(int*)>("cuDeviceGetCount");
    auto* get_uuid = driver.find<CUresult(CUuuid*, CUdevice)>("cuDeviceGetUuid_v2");
    int count = 0;
    if (get_count == nullptr || get_uuid == nullptr || get_count(&count) != CUDA_SUCCESS)
        return std::nullopt;
    std::vector<std::string> uuids;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
        CUuuid uuid{};
        const bool known = get_uuid(&uuid, ordinal) == CUDA_SUCCESS;
        uuids.push_back(known ? uuid_digits(format_uuid(uuid.bytes, false)) : "");
    }
    return uuids;
}

}  // namespace mrcudapy::detail
