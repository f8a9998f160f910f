#pragma once

#include "state.hpp"

// A GPU's "xids" each have a `code`, and the time at which they are `due`. All processes read one
// clock, so they agree on what has happened.

namespace simulator {

/// The seconds on that clock.
double shared_time();

/// Adds those that are now due to the GPU's `raised`, and gives it the state that they imply.
void raise_xids(Machine& machine, Gpu& gpu);

}  // namespace simulator
