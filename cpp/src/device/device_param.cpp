#include "device/device_param.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace mrcudapy {
namespace {

using P = ECudaDeviceParam;
using A = Attribute;
using enum ParamType;

constexpr double megabyte = 1 << 20;

struct Row {
    ParamInfo info;
    /// Three parameters are not attributes.
    std::optional<Attribute> attribute;
    /// For `real` parameters: attribute units in one of ours.
    double divisor = 1;
};

#define PARAM(name, type, unit, description) {P::name, #name, type, unit, description}
constexpr std::array rows = std::to_array<Row>({
    {PARAM(Name, text, "", "Product name")},
    {PARAM(DeviceID, integer, "", "CUDA ordinal")},
    {PARAM(ComputeCapabilityMajor, integer, "", "Compute capability, major part"),
     A::compute_capability_major},
    {PARAM(ComputeCapabilityMinor, integer, "", "Compute capability, minor part"),
     A::compute_capability_minor},
    {PARAM(TotalGlobalMemoryMB, real, "MB", "Device memory")},
    {PARAM(TotalConstMemoryMB, real, "MB", "Constant memory"), A::total_constant_memory, megabyte},
    {PARAM(RegistersPerBlock, integer, "", "32-bit registers in a block"),
     A::max_registers_per_block},
    {PARAM(WarpSize, integer, "threads", "Threads in a warp"), A::warp_size},
    {PARAM(MemPitchMB, real, "MB", "Largest pitch of a copy"), A::max_pitch, megabyte},
    {PARAM(MaxThreadsPerBlock, integer, "threads", "Largest block"), A::max_threads_per_block},
    {PARAM(DeviceOverlap, integer, "", "1 if copies can overlap kernels"), A::gpu_overlap},
    {PARAM(MultiProcessorCount, integer, "", "Multiprocessors"), A::multiprocessor_count},
    {PARAM(ComputeMode, integer, "", "0 default, 2 prohibited, 3 exclusive"), A::compute_mode},
    {PARAM(MaxTex2DSizeX, integer, "texels", "Widest 2D texture"), A::max_texture_2d_width},
    {PARAM(MaxTex2DSizeY, integer, "texels", "Tallest 2D texture"), A::max_texture_2d_height},
    {PARAM(MaxTex2DArraySizeX, integer, "texels", "Widest layered 2D texture"),
     A::max_texture_2d_layered_width},
    {PARAM(MaxTex2DArraySizeY, integer, "texels", "Tallest layered 2D texture"),
     A::max_texture_2d_layered_height},
    {PARAM(ConcurrentKernels, integer, "", "1 if kernels can run together"), A::concurrent_kernels},
    {PARAM(TCCDriver, integer, "", "1 under Windows' TCC driver"), A::tcc_driver},
    {PARAM(ClockFrequencyMHz, real, "MHz", "Peak multiprocessor clock"), A::clock_rate, 1000},
    {PARAM(KernelExecTimeoutEnabled, integer, "", "1 if kernels have a time limit"),
     A::kernel_exec_timeout},
    {PARAM(PCIBusID, integer, "", "PCI bus number"), A::pci_bus_id},
});
#undef PARAM

constexpr auto infos = [] {
    std::array<ParamInfo, rows.size()> all{};
    std::ranges::transform(rows, all.begin(), &Row::info);
    return all;
}();

const Row& row_of(P param) {
    const auto* found = std::ranges::find(rows, param, [](const Row& r) { return r.info.param; });
    if (found == rows.end()) {
        throw std::invalid_argument(
            "ECudaDeviceParam.None_ names no parameter, so it has no value");
    }
    return *found;
}

}  // namespace

std::span<const ParamInfo> param_table() noexcept { return infos; }

const ParamInfo& param_info(ECudaDeviceParam param) { return row_of(param).info; }

std::optional<ParamValue> detail::read_param(const ParamSource& source, ECudaDeviceParam param) {
    const Row& row = row_of(param);
    if (param == P::Name) return source.name;
    if (param == P::TotalGlobalMemoryMB) {
        if (!source.total_memory) return std::nullopt;
        return static_cast<double>(*source.total_memory) / megabyte;
    }
    const auto value = row.attribute ? source.attribute(*row.attribute) : source.ordinal;
    if (!value) return std::nullopt;
    if (row.info.type == real) return *value / row.divisor;
    return std::int64_t{*value};
}

std::map<ECudaDeviceParam, ParamValue> detail::read_params(const ParamSource& source) {
    std::map<ECudaDeviceParam, ParamValue> values;
    for (const ParamInfo& info : infos) {
        if (auto value = read_param(source, info.param)) values[info.param] = std::move(*value);
    }
    return values;
}

}  // namespace mrcudapy
