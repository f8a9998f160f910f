// The cost of handing out a tile, and how well unequal workers finish together. Needs a GPU.

#include <chrono>
#include <cstdio>
#include <mrcudapy/mrcudapy.hpp>

using namespace mrcudapy;
using Clock = std::chrono::steady_clock;

namespace {

double seconds_for(const DevicePool& pool, const DevicePool::TileFunction& function,
                   std::int64_t tiles) {
    pool.launch([](const Worker&) {});
    const auto start = Clock::now();
    pool.for_each_tile(function, {0, tiles}, 1);
    return Seconds(Clock::now() - start).count();
}

}  // namespace

int main() {
    constexpr std::int64_t many = 20'000'000;
    const double each =
        seconds_for(DevicePool({Device(0)}), [](const Worker&, Tile) {}, many) / many * 1e9;
    std::printf("%s: handing out a tile takes %.1f ns (at most 100)\n",
                each < 100 ? "met" : "MISSED", each);

    // A tile keeps a worker of speed 1 busy for 1 ms. The four speeds add up to 8.
    constexpr std::int64_t tiles = 4000;
    const auto busy = [](const Worker& worker, Tile) {
        constexpr std::array speeds{1, 1, 2, 4};
        const auto end = Clock::now() + (std::chrono::microseconds(1000) / speeds.at(worker.id));
        while (Clock::now() < end) {
        }
    };
    const double over =
        (seconds_for(DevicePool({Device(0)}, 4), busy, tiles) / (tiles * 1e-3 / 8) - 1) * 100;
    std::printf("%s: speeds 1:1:2:4 finish %.2f%% over the ideal (at most 5)\n",
                over < 5 ? "met" : "MISSED", over);
}
