#include "device/naming.hpp"

#include <atomic>

#include "base/text.hpp"
#include "mrcudapy/device.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

std::atomic<bool> named_by_uuid{false};

}  // namespace

void detail::name_devices_by_uuid() { named_by_uuid = true; }

std::string to_string(const Device& device) {
    return cat(named_by_uuid ? device.uuid() : cat("device ", device.ordinal()), " (",
               printable(device.name()), ")");
}

}  // namespace mrcudapy
