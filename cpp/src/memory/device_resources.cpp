#include "memory/device_resources.hpp"

#include <atomic>

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"

namespace mrcudapy::detail {
namespace {

std::vector<std::atomic<DeviceResources*>>& slots(const Runtime& cuda) {
    static auto& by_ordinal = *new std::vector<std::atomic<DeviceResources*>>(cuda.device_count);
    return by_ordinal;
}

std::uint64_t current_id(const Device& device) {
    unsigned long long id = 0;
    check(runtime().driver.context_id(nullptr, &id),
          [&] { return cat("identify the context of ", to_string(device)); });
    return id;
}

}  // namespace

ActiveContext::ActiveContext(const Device& device) {
    const Runtime& cuda = runtime();
    beside_captures_.emplace();
    auto& slot = slots(cuda)[device.ordinal()];
    context_ = slot.load();
    unsigned long long found = 0;
    if (context_ != nullptr && cuda.driver.has_context() &&
        cuda.driver.context_id(nullptr, &found) == CUDA_SUCCESS && found == context_->id)
        return;
    guard_.emplace(device);
    const std::uint64_t id = current_id(device);
    if (context_ != nullptr && context_->id == id) return;
    auto fresh = std::make_unique<DeviceResources>(device, id, context_);
    if (slot.compare_exchange_strong(context_, fresh.get())) context_ = fresh.release();
}

void ActiveContext::require_life(const DeviceResources& made_in, std::string_view thing) const {
    if (context_ == &made_in) return;
    fail(cudaErrorContextIsDestroyed, cat("use ", thing, " on ", to_string(made_in.device)),
         "The device was reset after it was made, which freed it. Make it again");
}

std::vector<DeviceResources*> known_resources() {
    std::vector<DeviceResources*> known;
    if (const Runtime* cuda = running_runtime()) {
        for (const auto& slot : slots(*cuda)) {
            if (DeviceResources* context = slot.load()) known.push_back(context);
        }
    }
    return known;
}

}  // namespace mrcudapy::detail
