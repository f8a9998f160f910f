// A volume larger than its memory budget goes up, through a kernel and down again, in parts.

#include <algorithm>
#include <array>
#include <iostream>
#include <mrcudapy/mrcudapy.hpp>
#include <random>

using namespace mrcudapy;

constexpr std::uint64_t budget = 64U << 20U;  // Bytes on each device.
constexpr int workers = 4;  // On each device. While one uploads, others compute or download.
constexpr std::array<std::int64_t, 3> size{512, 512, 250};
constexpr std::int64_t layer = size[0] * size[1];
constexpr const char* source = R"(__global__ void clip(float* x, float low, float high, size_t n) {
    const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) x[i] = fminf(fmaxf(x[i], low), high);
})";

int main() try {
    const Kernel clip(source, "clip");
    std::vector<float> volume(layer * size[2]);
    std::vector<float> result(volume.size());
    std::ranges::generate(volume, [random = std::minstd_rand(std::random_device()())]() mutable {
        return std::uniform_real_distribution<float>()(random);
    });

    const auto voxels = static_cast<std::int64_t>(
        maxBufferSizeAlignedByBlock(budget / workers, size, sizeof(float)));
    const auto clip_layers = [&](const Worker& worker, Tile layers) {
        const std::int64_t first = layers.begin * layer;
        const std::int64_t count = (layers.end - layers.begin) * layer;
        const Stream stream = worker.stream();
        // Always of one size, so that the last, shorter part reuses cached memory too.
        const auto part = DeviceArray::empty({voxels}, DType::float32, {}, stream).slice(0, count);
        upload(std::span(volume).subspan(first, count), part, stream);
        clip.launch(std::vector<KernelArg>{part, 0.25, 0.75, count},
                    {.grid = {static_cast<unsigned>((count + 255) / 256)},
                     .block = Dim3{256},
                     .stream = stream});
        download(part, std::span(result).subspan(first, count), stream);
    };
    DevicePool(devices(), workers).for_each_tile(clip_layers, {0, size[2]}, voxels / layer);

    const auto clipped = [](float value) { return std::clamp(value, 0.25F, 0.75F); };
    if (!std::ranges::equal(result, volume, {}, {}, clipped))
        throw std::runtime_error("the result differs from the host's");
    std::cout << (volume.size() * sizeof(float) >> 20U) << " MiB clipped, "
              << (memory_cache_info().cached >> 20U) << " MiB used\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
