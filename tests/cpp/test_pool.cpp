#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <numeric>
#include <thread>

#include "support.hpp"

using namespace mrcudapy;

TEST_CASE("under faults, every tile completes once or the job throws") {
    use_machine("one_way_access");
    const DevicePool pool(devices(), 2);
    int completed = 0;
    int thrown = 0;
    for (int round = 0; round < 60; ++round) {
        std::vector<int> done(600);  // Plain ints, so that ThreadSanitizer sees a tile run twice.
        fail_call(1 + round, round % 3 == 0 ? 999 : 2);
        try {
            pool.for_each_tile(
                [&](const Worker& worker, Tile tile) {
                    if ((tile.begin + worker.device.ordinal()) % 3 == 0) throw RetryTile();
                    if (tile.begin % 50 == 0) upload(std::vector<int>{1});
                    for (auto i = tile.begin; i < tile.end; ++i) ++done[i];
                },
                {0, 600}, 1 + (round % 2), round % 4 == 0);
            CHECK(std::ranges::count(done, 1) == 600);
            ++completed;
        } catch (const std::runtime_error&) {
            CHECK(std::ranges::max(done) <= 1);
            ++thrown;
        }
    }
    CHECK(completed > 20);
    CHECK(thrown > 3);
}

TEST_CASE("threads share a pool, and each gets its own results and errors") {
    use_machine("driver_525");
    const DevicePool pool(devices(), 2);
    std::vector<int> items(40);
    std::iota(items.begin(), items.end(), 0);
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads(4);
    for (int t = 0; t < 4; ++t) {
        threads[t] = std::jthread([&, t] {
            for (int round = 0; round < 25; ++round) {
                pool.launch([](const Worker&) {}, false);
                try {
                    const auto same = [t](const Worker&, int item) {
                        return t == 0 && item == 9 ? throw std::domain_error("nine") : item;
                    };
                    right += pool.map(same, items) == items && t != 0 ? 1 : 0;
                } catch (const std::domain_error&) {
                    right += t == 0 ? 1 : 0;
                }
                pool.wait();
            }
        });
    }
    threads.clear();
    CHECK(right == 100);
}

TEST_CASE("a worker may drop its own pool") {
    use_machine("driver_525");
    auto pool = std::make_shared<DevicePool>(devices());
    std::promise<void> go;
    const auto gone = std::make_shared<std::promise<void>>();
    pool->launch(
        [&, gone, ready = go.get_future().share()](const Worker& worker) {
            if (worker.id != 0) return;
            ready.wait();
            pool.reset();
            gone->set_value();
        },
        false);
    go.set_value();
    gone->get_future().wait();
    CHECK(pool == nullptr);
}

TEST_CASE("an interrupted job has stopped when the call returns") {
    use_machine("driver_525");
    const DevicePool pool(devices());
    set_interrupt_check([] { throw std::domain_error("interrupt"); });
    std::atomic<int> stopped = 0;
    const auto until_cancelled = [&](const Worker& worker) {
        while (!worker.cancelled()) std::this_thread::yield();
        ++stopped;
    };
    CHECK_THROWS_AS(pool.launch(until_cancelled), std::domain_error);
    CHECK(stopped == 2);
}

TEST_CASE("CUDAAccel runs a C function on every device") {
    use_machine("prohibited");
    std::atomic<int> ordinals = 0;
    const auto add = [](void* handle) -> void* {
        const auto& worker = *static_cast<AccelWorker*>(handle);
        *static_cast<std::atomic<int>*>(worker.parms) += 10 + worker.device.ordinal();
        return nullptr;
    };
    const CUDAAccel accel;
    CHECK(accel.devpool_launch(add, &ordinals, 0) == 0);
    CHECK(accel.devpool_wait() == 0);
    CHECK(ordinals == 22);
}

TEST_CASE("threads of one process lease different GPUs") {
    use_machine("v100_cube_mesh");
    std::vector<std::future<Lease>> attempts(4);
    for (auto& attempt : attempts) attempt = std::async([] { return lease({.count = 2}); });
    std::vector<Lease> held;
    std::set<std::string> uuids;
    for (auto& attempt : attempts) {
        for (const Gpu& gpu : held.emplace_back(attempt.get()).gpus()) uuids.insert(gpu.uuid);
    }
    CHECK(uuids.size() == 8);
    CHECK_THROWS_AS(select(), SelectionError);
}

TEST_CASE("an error that nobody waits for goes to stderr") {
    use_machine("h100");
    FILE* log = std::tmpfile();
    const int saved = dup(STDERR_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    DevicePool(devices(), 2).launch([](const Worker&) { throw std::domain_error("lost"); }, false);
    dup2(saved, STDERR_FILENO);
    std::string text(200, '\0');
    text.resize(pread(fileno(log), text.data(), text.size(), 0));
    std::fclose(log);
    CHECK(text == "mrcudapy: nothing waited for a pool's job, which failed: lost\n");
}

TEST_CASE("one of two pools that call each other throws") {
    use_machine("h100");
    const std::array<DevicePool, 2> pools{DevicePool(devices()), DevicePool(devices())};
    std::latch both(2);
    std::atomic<int> refused = 0;
    const auto run = [&](int mine) {
        try {
            pools.at(mine).launch([&](const Worker&) {
                both.arrive_and_wait();
                pools.at(1 - mine).launch([](const Worker&) {});
            });
        } catch (const std::logic_error&) {
            ++refused;
        }
    };
    std::jthread other(run, 1);
    run(0);
    other.join();
    CHECK(refused == 1);
}
