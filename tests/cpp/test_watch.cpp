#include <atomic>
#include <thread>

#include "support.hpp"

using namespace mrcudapy;

TEST_CASE("a watch blames the hardware, whichever threads ask") {
    use_machine("hgx_h100");
    std::atomic<int> faults = 0;
    const Watch watching = watch(std::nullopt, [&](const Finding&) { ++faults; });
    testing::inject({.xid = {"2:79", "5:48"}});
    std::atomic<int> agreeing = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& each : threads) {
        each = std::jthread([&] {
            std::ignore = watching.report();
            if (watching.finish(true).blame == Blame::hardware) ++agreeing;
        });
    }
    threads.clear();
    CHECK(agreeing == 4);
    CHECK(faults == 2);
    CHECK(watching.report().gpus.at(5).faulty);
}

TEST_CASE("a watch that is dropped waits for its callback") {
    use_machine("h100");
    std::atomic<int> stage = 0;
    {
        const Watch watching = watch(std::nullopt, [&](const Finding&) {
            stage = 1;
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
            stage = 2;
        });
        testing::inject({.xid = {"0:79"}});
        while (stage == 0) std::this_thread::yield();
    }
    CHECK(stage == 2);
}
