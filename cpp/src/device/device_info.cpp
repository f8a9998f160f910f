#include "mrcudapy/device_info.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"
#include "mrcudapy/device.hpp"

namespace mrcudapy {
namespace {

void require_positive(std::string_view name, std::uint64_t value) {
    if (value == 0) throw std::invalid_argument(detail::cat(name, " must be positive, not 0"));
}

}  // namespace

bool DeviceInfo::fitForComputations(bool strict) const noexcept {
    if (driverVersion <= 0) return false;
    const bool by_major = !strict && runtimeVersion >= 11000;
    if (by_major ? runtimeVersion / 1000 > driverVersion / 1000 : runtimeVersion > driverVersion) {
        return false;
    }
    const Version capability{computeMajor, computeMinor};
    if (runtimeVersion >= 13000) return capability >= Version{7, 5};
    if (runtimeVersion >= 12000) return capability >= Version{5, 0};
    if (runtimeVersion >= 11000) return capability >= Version{3, 5};
    return true;
}

DeviceInfo getDeviceInfo(int device) { return Device(device).info(); }

bool isCudaAvailable() noexcept {
    try {
        return getDeviceInfo().fitForComputations();
    } catch (const std::exception&) {
        return false;
    }
}

std::uint64_t getCudaAvailableMemory() noexcept {
    constexpr std::uint64_t reserve = std::uint64_t{128} << 20U;
    try {
        return std::max(Device(0).memory_info().free, reserve) - reserve;
    } catch (const std::exception&) {
        return 0;
    }
}

std::uint64_t getCudaSafeMemoryLimit() noexcept { return getCudaAvailableMemory() * 4 / 5; }

std::uint64_t maxBufferSize(std::uint64_t availableBytes, std::uint64_t elementCount,
                            std::uint64_t elementBytes) {
    require_positive("elementBytes", elementBytes);
    return std::min(elementCount, availableBytes / elementBytes);
}

std::uint64_t maxBufferSizeAlignedByBlock(std::uint64_t availableBytes,
                                          std::span<const std::int64_t> blockDims,
                                          std::uint64_t elementBytes) {
    require_positive("elementBytes", elementBytes);
    if ((blockDims.size() != 2 && blockDims.size() != 3) || std::ranges::min(blockDims) <= 0) {
        throw std::invalid_argument(detail::cat("blockDims must be 2 or 3 positive sizes, not (",
                                                detail::join(blockDims), ")"));
    }
    // Dividing first keeps every product within what fits.
    std::uint64_t count = availableBytes / elementBytes;
    const auto block = blockDims.first(blockDims.size() - 1);
    for (const std::int64_t size : block) count /= static_cast<std::uint64_t>(size);
    count = std::min(count, static_cast<std::uint64_t>(blockDims.back()));
    for (const std::int64_t size : block) count *= static_cast<std::uint64_t>(size);
    return count;
}

}  // namespace mrcudapy
