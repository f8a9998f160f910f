#pragma once

#include <doctest/doctest.h>

#include <mrcudapy/mrcudapy.hpp>
#include <mrcudapy/testing.hpp>

#include "state.hpp"

/// Chooses the simulated machine. Call it first in a test case.
inline void use_machine(const char* name) {
    mrcudapy::testing::use_machine(name, {.skip_kernels = true});
}

/// Sends the simulator a command, and returns its state.
inline simulator::Json control(const simulator::Json& command = simulator::Json::object()) {
    return simulator::Json::parse(simulator_control(command.dump().c_str()));
}

/// Makes the `nth` call from now fail with `error`.
inline void fail_call(int nth, int error = 999) {
    control({{"faults", simulator::Json::array({{{"nth", nth}, {"error", error}}})}});
}
