#pragma once

#include "health/rule.hpp"

// Rules on one GPU's own readings.

namespace mrcudapy::detail {

/// For "gpu_failed", whether the GPU was lost before it was listed or after.
constexpr const char* lost_gpu_remedy =
    "Look for Xid lines in `dmesg`, check its power and cooling, and reboot.";

Judgement judge_driver(const Subject& it);
Judgement judge_recovery(const Subject& it);
Judgement judge_memory_repair(const Subject& it);
Judgement judge_ecc(const Subject& it);
Judgement judge_sram(const Subject& it);
Judgement judge_fabric(const Subject& it);
Judgement judge_xids(const Subject& it);
Judgement judge_inforom(const Subject& it);
Judgement judge_compute_mode(const Subject& it);
Judgement judge_temperature(const Subject& it);
Judgement judge_slowdown(const Subject& it);
Judgement judge_pcie_replays(const Subject& it);
Judgement judge_nvlink_errors(const Subject& it);

/// What brings up the NVLink fabric differs by the kind of machine.
std::string fabric_remedy(const Gpu& gpu);

}  // namespace mrcudapy::detail
