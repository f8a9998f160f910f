#pragma once

#include "base/text.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/gpu.hpp"

namespace mrcudapy::detail {

/// A snapshot never stands in for the machine, even the one it was taken on.
inline void require_live(const Gpu& gpu, std::string_view verb) {
    if (gpu.live) return;
    throw SnapshotError(cat("cannot ", verb, " ", to_string(gpu),
                            ": it comes from a snapshot. Use scan() for this machine's GPUs"));
}

}  // namespace mrcudapy::detail
