// Device: the members that use its context.

#include "driver/cuda_error.hpp"
#include "mrcudapy/device.hpp"
#include "mrcudapy/device_guard.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Limit {
    cudaLimit id;
    std::string_view name;
};

constexpr Limit stack{cudaLimitStackSize, "stack_size"};
constexpr Limit heap{cudaLimitMallocHeapSize, "malloc_heap_size"};
constexpr Limit fifo{cudaLimitPrintfFifoSize, "printf_fifo_size"};

std::uint64_t get_limit(const Device& device, const Limit& limit) {
    const DeviceGuard guard(device);
    std::size_t bytes = 0;
    check(cudaDeviceGetLimit(&bytes, limit.id),
          [&] { return cat("read ", limit.name, " of ", to_string(device)); });
    return bytes;
}

void set_limit(const Device& device, const Limit& limit, std::uint64_t bytes) {
    const DeviceGuard guard(device);
    const int code = cudaDeviceSetLimit(limit.id, bytes);
    if (code == cudaSuccess) return;
    std::string_view advice;
    if (code == cudaErrorInvalidValue) {
        advice = limit.id == cudaLimitStackSize
                     ? "The size is too large"
                     : "The size is too large, or a kernel that depends on it has already run";
    }
    fail(code, cat("set ", limit.name, " of ", to_string(device), " to ", bytes), advice);
}

}  // namespace

MemoryInfo Device::memory_info() const {
    const DeviceGuard guard(*this);
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total),
          [&] { return cat("read the free memory of ", to_string(*this)); });
    return {free, total};
}

void Device::synchronize() const {
    const DeviceGuard guard(*this);
    check(cudaDeviceSynchronize(), [&] { return cat("finish the work on ", to_string(*this)); });
}

std::uint64_t Device::stack_size() const { return get_limit(*this, stack); }
void Device::set_stack_size(std::uint64_t bytes) const { set_limit(*this, stack, bytes); }
std::uint64_t Device::malloc_heap_size() const { return get_limit(*this, heap); }
void Device::set_malloc_heap_size(std::uint64_t bytes) const { set_limit(*this, heap, bytes); }
std::uint64_t Device::printf_fifo_size() const { return get_limit(*this, fifo); }
void Device::set_printf_fifo_size(std::uint64_t bytes) const { set_limit(*this, fifo, bytes); }

CacheConfig Device::cache_config() const {
    const DeviceGuard guard(*this);
    cudaFuncCache config{};
    check(cudaDeviceGetCacheConfig(&config),
          [&] { return cat("read cache_config of ", to_string(*this)); });
    return static_cast<CacheConfig>(config);
}

void Device::set_cache_config(CacheConfig config) const {
    const DeviceGuard guard(*this);
    check(cudaDeviceSetCacheConfig(static_cast<cudaFuncCache>(config)),
          [&] { return cat("set cache_config of ", to_string(*this)); });
}

}  // namespace mrcudapy
