// Device: the members that only describe.

#include "mrcudapy/device.hpp"

#include <algorithm>

#include "device/derived_facts.hpp"
#include "device/device_param.hpp"
#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"

namespace mrcudapy {

using namespace detail;
using A = Attribute;

namespace {

std::string reading(const Device& device, Attribute attribute) {
    const auto table = attribute_table();
    const auto known = std::ranges::find(table, attribute, &AttributeInfo::attribute);
    return cat("read attribute ",
               known == table.end() ? cat(static_cast<int>(attribute)) : cat(known->name), " of ",
               to_string(device));
}

/// Empty if the driver does not know the attribute.
std::optional<int> read_attribute(const DeviceFacts& facts, Attribute attribute) {
    const auto number = static_cast<unsigned>(attribute);
    const bool live = attribute == A::compute_mode || attribute == A::kernel_exec_timeout;
    auto* slot = live || number >= facts.attributes.size() ? nullptr : &facts.attributes.at(number);
    if (slot != nullptr) {
        if (const auto held = slot->load(std::memory_order_relaxed)) return static_cast<int>(held);
    }
    runtime();
    int value = 0;
    const int code =
        cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(number), facts.ordinal);
    if (code == cudaErrorInvalidValue) return std::nullopt;
    check(code, [&] { return reading(Device(facts.ordinal), attribute); });
    if (slot != nullptr) *slot = std::uint64_t{1} << 32U | static_cast<std::uint32_t>(value);
    return value;
}

AttributeSource source(const DeviceFacts* facts) {
    return [facts](Attribute attribute) { return read_attribute(*facts, attribute); };
}

ParamSource param_source(const DeviceFacts* facts) {
    return {facts->name, facts->ordinal, facts->total_memory, source(facts)};
}

}  // namespace

int Device::ordinal() const noexcept { return facts_->ordinal; }
const std::string& Device::name() const noexcept { return facts_->name; }
const std::string& Device::uuid() const noexcept { return facts_->uuid; }
const std::string& Device::pci_bus_id() const noexcept { return facts_->pci_bus_id; }
Version Device::compute_capability() const noexcept { return facts_->compute_capability; }
std::uint64_t Device::total_memory() const noexcept { return facts_->total_memory; }

DeviceInfo Device::info() const {
    const auto [major, minor] = compute_capability();
    return {runtime().driver_version, CUDART_VERSION, major, minor, total_memory(), name()};
}

int Device::multiprocessor_count() const { return attribute(A::multiprocessor_count); }
int Device::warp_size() const { return attribute(A::warp_size); }
int Device::max_threads_per_block() const { return attribute(A::max_threads_per_block); }
int Device::max_threads_per_multiprocessor() const {
    return attribute(A::max_threads_per_multiprocessor);
}
int Device::registers_per_block() const { return attribute(A::max_registers_per_block); }
int Device::async_engine_count() const { return attribute(A::async_engine_count); }
int Device::fp32_to_fp64_ratio() const {
    return attribute(A::single_to_double_precision_perf_ratio);
}
int Device::constant_memory() const { return attribute(A::total_constant_memory); }
int Device::l2_cache_size() const { return attribute(A::l2_cache_size); }
int Device::shared_memory_per_block() const { return attribute(A::max_shared_memory_per_block); }
int Device::shared_memory_per_block_optin() const {
    return attribute(A::max_shared_memory_per_block_optin);
}
int Device::shared_memory_per_multiprocessor() const {
    return attribute(A::max_shared_memory_per_multiprocessor);
}
int Device::max_pitch() const { return attribute(A::max_pitch); }

std::array<int, 3> Device::max_block_dim() const {
    return {attribute(A::max_block_dim_x), attribute(A::max_block_dim_y),
            attribute(A::max_block_dim_z)};
}
std::array<int, 3> Device::max_grid_dim() const {
    return {attribute(A::max_grid_dim_x), attribute(A::max_grid_dim_y),
            attribute(A::max_grid_dim_z)};
}
std::array<int, 2> Device::max_texture_2d() const {
    return {attribute(A::max_texture_2d_width), attribute(A::max_texture_2d_height)};
}
std::array<int, 3> Device::max_texture_2d_layered() const {
    return {attribute(A::max_texture_2d_layered_width), attribute(A::max_texture_2d_layered_height),
            attribute(A::max_texture_2d_layered_layers)};
}

bool Device::integrated() const { return attribute(A::integrated) != 0; }
bool Device::ecc_enabled() const { return attribute(A::ecc_enabled) != 0; }
bool Device::tcc_driver() const { return attribute(A::tcc_driver) != 0; }
bool Device::concurrent_kernels() const { return attribute(A::concurrent_kernels) != 0; }
bool Device::overlaps_copies() const { return attribute(A::gpu_overlap) != 0; }
bool Device::can_map_host_memory() const { return attribute(A::can_map_host_memory) != 0; }
bool Device::pageable_memory_access() const { return attribute(A::pageable_memory_access) != 0; }
bool Device::pageable_memory_access_uses_host_page_tables() const {
    return attribute(A::pageable_memory_access_uses_host_page_tables) != 0;
}
bool Device::kernel_timeout() const { return attribute(A::kernel_exec_timeout) != 0; }

ComputeMode Device::compute_mode() const {
    return static_cast<ComputeMode>(attribute(A::compute_mode));
}

std::optional<double> Device::clock_mhz() const { return megahertz(source(facts_), A::clock_rate); }
std::optional<double> Device::memory_clock_mhz() const {
    return megahertz(source(facts_), A::memory_clock_rate);
}
std::optional<int> Device::memory_bus_bits() const {
    return nonzero(source(facts_), A::global_memory_bus_width);
}
std::optional<int> Device::cuda_cores() const { return detail::cuda_cores(source(facts_)); }
std::optional<double> Device::peak_bandwidth_gb_s() const {
    return detail::peak_bandwidth_gb_s(source(facts_));
}
std::optional<double> Device::peak_fp32_tflops() const {
    return detail::peak_fp32_tflops(source(facts_));
}
std::optional<double> Device::peak_fp64_tflops() const {
    return detail::peak_fp64_tflops(source(facts_));
}

int Device::attribute(Attribute attribute) const {
    if (const auto value = read_attribute(*facts_, attribute)) return *value;
    fail(cudaErrorInvalidValue, reading(*this, attribute),
         "This driver does not know it; attributes() lists those that it does");
}

std::map<Attribute, int> Device::attributes() const {
    std::map<Attribute, int> values;
    for (const AttributeInfo& info : attribute_table()) {
        if (const auto value = read_attribute(*facts_, info.attribute)) {
            values[info.attribute] = *value;
        }
    }
    return values;
}

ParamValue Device::param(ECudaDeviceParam param) const {
    if (auto value = read_param(param_source(facts_), param)) return std::move(*value);
    fail(cudaErrorInvalidValue, cat("read ", param_info(param).name, " of ", to_string(*this)));
}

std::map<ECudaDeviceParam, ParamValue> Device::params() const {
    return read_params(param_source(facts_));
}

}  // namespace mrcudapy
