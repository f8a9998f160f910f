#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "device/derived_facts.hpp"
#include "mrcudapy/device_param.hpp"

namespace mrcudapy::detail {

struct ParamSource {
    std::string name;
    std::optional<int> ordinal;
    std::optional<std::uint64_t> total_memory;
    AttributeSource attribute;
};

std::optional<ParamValue> read_param(const ParamSource& source, ECudaDeviceParam param);

/// Leaves out those that are unknown.
std::map<ECudaDeviceParam, ParamValue> read_params(const ParamSource& source);

}  // namespace mrcudapy::detail
