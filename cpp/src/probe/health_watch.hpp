#pragma once

#include "driver/nvml.hpp"
#include "mrcudapy/gpu.hpp"

namespace mrcudapy::detail {

/// Notes what the driver reports of a GPU from now on. It lasts as long as the helper.
class HealthWatch {
public:
    explicit HealthWatch(const Gpu& gpu);

    /// Adds what has arisen so far. Clocks are seen only at these moments.
    void report(SelfTest& result) const;

private:
    nvmlDevice_t card_;
    std::optional<int> nvlink_count_;
    GpuHealth before_;
    nvmlEventSet_t events_ = nullptr;
};

}  // namespace mrcudapy::detail
