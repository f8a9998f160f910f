#include "visibility.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <climits>
#include <sstream>

namespace simulator {
namespace {

Gpu* by_uuid(const std::string& token, Machine& machine) {
    if (token.size() <= 4 || (!token.starts_with("GPU-") && !token.starts_with("MIG-")))
        return nullptr;
    Gpu* found = nullptr;
    for (Gpu& gpu : machine.gpus) {
        const std::string uuid = gpu.text("uuid");
        if (!digits_of(uuid).starts_with(digits_of(token))) continue;
        if (found != nullptr || gpu.out_of_reach()) return nullptr;
        found = &gpu;
    }
    return found;
}

Gpu* by_number(const std::string& token, const std::vector<Gpu*>& all) {
    char* end = nullptr;
    const auto number = static_cast<std::uint32_t>(std::strtoul(token.c_str(), &end, 10));
    return end != token.c_str() && number < all.size() ? all[number] : nullptr;
}

/// NVIDIA's MIG guide: CUDA lists one compute instance of each GPU instance, the first. Before
/// driver 570 it lists a single one, and then no other GPU.
std::vector<Gpu*> listed(const std::vector<Gpu*>& chosen, Machine& machine) {
    std::vector<Gpu*> visible;
    std::set<std::pair<int, int>> instances;
    for (const Gpu* named : chosen) {
        for (Gpu& gpu : machine.gpus) {
            const bool meant = named->spec.contains("slices")
                                   ? gpu.is_slice && gpu.index == named->index
                                   : &gpu == named;
            if (!meant || !instances.emplace(gpu.index, gpu.gpu_instance).second) continue;
            if (gpu.is_slice && machine.cuda_version() < 12080) return {&gpu};
            visible.push_back(&gpu);
        }
    }
    return visible;
}

}  // namespace

int choose_visible(Machine& machine) {
    std::vector<Gpu*> all;
    for (Gpu& gpu : machine.gpus) {
        if (!gpu.is_slice && !gpu.out_of_reach()) all.push_back(&gpu);
    }
    const char* variable = std::getenv("CUDA_DEVICE_ORDER");
    const std::string order = variable != nullptr ? variable : "FASTEST_FIRST";
    if (order == "FASTEST_FIRST") {
        std::ranges::stable_sort(all, std::greater{}, [](Gpu* gpu) {
            return std::pair(-gpu->spec.value("cuda_order", INT_MAX),
                             std::int64_t{gpu->attributes[cudaDevAttrMultiProcessorCount]} *
                                 gpu->attributes[cudaDevAttrClockRate]);
        });
    } else if (order != "PCI_BUS_ID") {
        return cudaErrorInvalidDevice;
    }
    std::vector<Gpu*> chosen = all;
    if (const char* value = std::getenv("CUDA_VISIBLE_DEVICES")) {
        chosen.clear();
        const std::string mask = value;
        const bool uuids = mask.starts_with("GPU-") || mask.starts_with("MIG-");
        std::istringstream tokens(mask);
        for (std::string token; std::getline(tokens, token, ',');) {
            Gpu* gpu = uuids ? by_uuid(token, machine) : by_number(token, all);
            if (gpu == nullptr) break;
            if (std::ranges::count(chosen, gpu) != 0) return cudaErrorInvalidDevice;
            chosen.push_back(gpu);
        }
    }
    machine.visible = listed(chosen, machine);
    return machine.visible.empty() ? cudaErrorNoDevice : cudaSuccess;
}

}  // namespace simulator
