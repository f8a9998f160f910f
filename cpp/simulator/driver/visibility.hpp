#pragma once

#include "state.hpp"

namespace simulator {

/// Fills `machine.visible` from the environment, and returns the driver's error code. Written
/// apart from the product's parser, so that each checks the other.
int choose_visible(Machine& machine);

}  // namespace simulator
