#include <atomic>
#include <thread>

#include "support.hpp"

using namespace mrcudapy;

TEST_CASE("a capture survives a round trip, and leaves CUDA alone") {
    use_machine("mixed_models");
    const Machine machine = capture();
    CHECK(machine.visible().size() == 5);
    CHECK(Machine::from_json(machine.to_json()) == machine);
    CHECK(diagnose(machine.anonymized()).ok());
    CHECK(control()["started"] == false);
}

TEST_CASE("a scan survives the failure of any NVML call") {
    use_machine("driver_525");
    for (int nth = 1; nth < 110; ++nth) {
        fail_call(nth);
        const Machine machine = scan();
        CHECK(machine.gpus.size() == 2);
        CHECK(Machine::from_json(machine.to_json()) == machine);
    }
}

TEST_CASE("threads may scan at once") {
    use_machine("driver_525");
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
        thread = std::jthread([&] {
            right += scan().visible().at(1).status().temperature_c == 43 ? 1 : 0;
            right += diagnose().ok() ? 1 : 0;
        });
    }
    threads.clear();
    CHECK(right == 8);
}

TEST_CASE("a snapshot cut anywhere is refused") {
    const std::string text = Machine::example("h100").to_json();
    for (std::size_t size = 0; size + 1 < text.size(); size += 23) {
        CHECK_THROWS_AS(Machine::from_json(text.substr(0, size)), SnapshotError);
    }
}

TEST_CASE("a sick GPU has a fault, and is taken only on request") {
    use_machine("ecc_errors");
    const Machine machine = scan_in_helper(Seconds(30));
    const Gpu& sick = machine.gpus.at(1);
    CHECK(sick.faults().at(0).id == "ecc_errors");
    CHECK(select({}, machine).at(0).uuid != sick.uuid);
    CHECK(select({.healthy = false}, machine).at(0).uuid == sick.uuid);

    const Diagnosis diagnosis = diagnose(machine, 8);
    CHECK(diagnosis.findings.at(0).id == "too_few_gpus");
    CHECK(diagnosis.unchecked.at(0).check == "cuda_start");
}
