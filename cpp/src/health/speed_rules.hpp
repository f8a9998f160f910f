#pragma once

#include "health/rule.hpp"

// Whether the rates of a self-test are what they should be.

namespace mrcudapy::detail {

Judgement judge_lag(const Subject& it);
Judgement judge_speed(const Subject& it);

}  // namespace mrcudapy::detail
