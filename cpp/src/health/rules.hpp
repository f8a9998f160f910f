#pragma once

#include "mrcudapy/diagnosis.hpp"

namespace mrcudapy::detail {

/// Adds what every rule says of each GPU. Touches nothing.
void judge_gpus(const Machine& machine, Diagnosis& diagnosis);

}  // namespace mrcudapy::detail
