#pragma once

#include "health/rule.hpp"

// Rules on one GPU's own readings.

namespace mrcudapy::detail {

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
