// A user's program with its own CUDA runtime and kernel, working on our arrays in our workers.

#include <cuda_runtime.h>

#define WARP_SIZE 32

#include <iostream>
#include <mrcudapy/mrcudapy.hpp>

using namespace mrcudapy;

__global__ void square(int* values) { values[threadIdx.x] *= values[threadIdx.x]; }

int main() {
    const DevicePool pool(devices(), 3);
    const auto work = [](const Worker&, int value) {
        const DeviceArray array = upload(std::vector<int>(WARP_SIZE, value));
        square<<<1, WARP_SIZE>>>(static_cast<int*>(array.ptr()));
        return array.download<int>().back();
    };
    for (const int result : pool.map(work, std::vector{2, 3, 4, 5})) std::cout << result << ' ';
}
