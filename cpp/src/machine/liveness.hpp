#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "base/text.hpp"
#include "driver/asking.hpp"
#include "driver/cuda_error.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy::detail {

/// A snapshot never stands in for the machine, even the one it was taken on.
inline void require_live(const Gpu& gpu, std::string_view verb) {
    if (gpu.live) return;
    throw SnapshotError(cat("cannot ", verb, " ", to_string(gpu),
                            ": it comes from a snapshot. Use scan() for this machine's GPUs"));
}

/// For a message: why a live machine could not be read, and what to do. Empty if it could.
inline std::optional<std::string> why_unread(const Machine& machine) {
    const auto& problem = machine.evidence.helper_problem;
    if (!machine.live || !problem) return std::nullopt;
    return cat(printable(*problem), ". ", slow_driver_advice);
}

/// Throws CudaError if the machine has no GPUs because it could not be read.
inline void require_answer(const Machine& machine) {
    if (const auto problem = why_unread(machine); problem && machine.gpus.empty())
        throw CudaError(cudaErrorTimeout, *problem);
}

inline void require_distinct(const std::vector<Gpu>& gpus) {
    for (const Gpu& gpu : gpus) {
        if (std::ranges::count(gpus, gpu.uuid, &Gpu::uuid) > 1)
            throw std::invalid_argument(to_string(gpu) + " is listed twice");
    }
}

}  // namespace mrcudapy::detail
