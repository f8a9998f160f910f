// A user's program: no CUDA headers, and a macro that CUDA code often has.

#define WARP_SIZE 32

#include <iostream>
#include <mrcudapy/mrcudapy.hpp>

using namespace mrcudapy;

int main() {
    const Machine mesh = Machine::example("v100_cube_mesh");
    std::cout << mesh.peers.pair_count() << " pairs\n";
    std::cout << capture().evidence.helper_problem.value_or("the helper answered") << '\n';
    try {
        std::cout << Device(WARP_SIZE * 100).name();
    } catch (const DeviceNotFoundError&) {
        std::cout << "not found\n";
    }
}
