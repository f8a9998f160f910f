#include <atomic>
#include <memory>
#include <random>
#include <thread>

#include "support.hpp"

using namespace mrcudapy;

TEST_CASE("a device is found by every kind of name") {
    use_machine("hgx_h100");
    const Device device(3);
    CHECK(Device(device.uuid()) == device);
    CHECK(Device(device.pci_bus_id()) == device);
    CHECK(Device("3") == device);
    for (const char* id :
         {"", "GPU-", ":", "::.", "0:0:0.0.0", "\xff\xfe", "-3", "99999999999999999999"}) {
        CHECK_THROWS_AS(Device{id}, DeviceNotFoundError);
    }
    CHECK(control()["contexts"].empty());
}

TEST_CASE("any attribute number is safe to ask for") {
    use_machine("h100");
    const Device device(0);
    CHECK(device.attribute(Attribute::warp_size) == 32);
    CHECK(device.attribute(Attribute::numa_id) == -1);
    for (const int number : {-1, 0, 191, 192, 1 << 30}) {
        CHECK_THROWS_AS(device.attribute(static_cast<Attribute>(number)), CudaError);
    }
}

TEST_CASE("guards restore the context in whatever order they end") {
    use_machine("hgx_h100");
    auto first = std::make_unique<DeviceGuard>(Device(1));
    auto second = std::make_unique<DeviceGuard>(Device(2));
    first.reset();
    CHECK(current_device() == Device(2));
    second.reset();
    CHECK(!current_device());
}

TEST_CASE("a failure at any call is an error that leaves the context alone") {
    use_machine("hgx_h100");
    const DeviceGuard guard(Device(5));
    const auto work = [] {
        Device(1).enable_peer_access(Device(2));
        Device(1).set_stack_size(Device(2).stack_size());
        Device(1).disable_peer_access(Device(2));
    };
    int failures = 0;
    for (int nth = 1; nth < 40; ++nth) {
        fail_call(nth);
        try {
            work();
        } catch (const CudaError& error) {
            failures += error.code() == 999 ? 1 : 0;
        }
        fail_call(0);
        CHECK(current_device() == Device(5));
    }
    CHECK(failures > 10);
}

TEST_CASE("threads may start CUDA and share devices at once") {
    use_machine("hgx_h100");
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads(8);
    for (int i = 0; i < 8; ++i) {
        threads[i] = std::jthread([&right, i] {
            const DeviceGuard guard{Device(i)};
            for (const Device& device : devices()) right += device.cuda_cores() == 16896 ? 1 : 0;
            right += current_device() == Device(i) ? 1 : 0;
        });
    }
    threads.clear();
    CHECK(right == 72);
}

TEST_CASE("searches stay in bounds on random matrices") {
    std::mt19937 random(1);
    for (const int count : {1, 2, 7, 30}) {
        std::vector<std::vector<int>> access(count, std::vector<int>(count));
        for (auto& row : access)
            std::ranges::generate(row, [&] { return random() % 4 != 0 ? 1 : 0; });
        const auto matrix = PeerMatrix::from_rows(access);
        for (const auto& clique : matrix.cliques()) {
            const int size = static_cast<int>(clique.size());
            CHECK(matrix.subset(clique).pair_count() == size * (size - 1) / 2);
        }
        for (int size = 1; size <= count; size += 3)
            CHECK(std::ssize(matrix.best_group(size)) == size);
    }
}
