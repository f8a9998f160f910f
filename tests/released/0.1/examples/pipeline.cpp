// Lease the best-linked pair of GPUs, enable peer access, and run one worker on each.

#include <cuda_runtime.h>  // Only to show that it can stand beside ours.

#define WARP_SIZE 32

#include <iostream>
#include <mrcudapy/mrcudapy.hpp>
#include <numeric>

using namespace mrcudapy;

int main() try {
    const Lease held =
        lease({.count = 2, .min_free_memory = 1U << 30U, .peer_access = true}, Seconds(60));
    const std::vector pair{held.gpus()[0].device(), held.gpus()[1].device()};
    pair[0].enable_peer_access(pair[1]);
    pair[1].enable_peer_access(pair[0]);
    std::cout << "linked by " << PeerMatrix(pair).link(0, 1).label().value_or("an unknown path")
              << '\n';

    // Workers run under these options, so the doubles reach the GPUs as floats.
    const OptionsGuard options({.default_float = DType::float32});
    std::vector<float> sums(2);
    DevicePool(pair).launch([&](const Worker& worker) {
        const DeviceArray mine = upload(std::vector<double>(WARP_SIZE, worker.id + 1));
        const std::vector<float> moved = mine.to(pair[1 - worker.id]).download<float>();
        sums[worker.id] = std::accumulate(moved.begin(), moved.end(), 0.0F);
    });
    std::cout << "sums " << sums[0] << " and " << sums[1] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
