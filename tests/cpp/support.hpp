#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <mrcudapy/mrcudapy.hpp>

#include "state.hpp"

/// Chooses the simulated machine. Call it first in a test case.
inline void use_machine(const char* name) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("CUDA_DEVICE_ORDER");
    setenv("SIMULATOR_MACHINE", name, 1);
}

/// Sends the simulator a command, and returns its state.
inline simulator::Json control(const simulator::Json& command = simulator::Json::object()) {
    return simulator::Json::parse(simulator_control(command.dump().c_str()));
}

/// Makes the `nth` call from now fail with `error`.
inline void fail_call(int nth, int error = 999) {
    control({{"faults", simulator::Json::array({{{"nth", nth}, {"error", error}}})}});
}
