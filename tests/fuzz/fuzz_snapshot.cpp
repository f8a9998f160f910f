#include <cstdint>
#include <cstdlib>
#include <mrcudapy/mrcudapy.hpp>

using mrcudapy::Machine;

/// Whatever loads must survive a round trip, and everything that users do with it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Machine machine;
    try {
        machine = Machine::from_json({reinterpret_cast<const char*>(data), size});
    } catch (const mrcudapy::SnapshotError&) {
        return 0;
    }
    if (Machine::from_json(machine.to_json()) != machine) std::abort();
    mrcudapy::diagnose(machine.anonymized());
    for (const auto& gpu : machine.gpus) {
        gpu.params();
        gpu.cuda_cores();
    }
    if (machine.peers.size() > 1) machine.peers.best_group(2);
    return 0;
}
