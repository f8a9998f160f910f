#include "system/process.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

namespace mrcudapy::detail {

std::optional<std::string> environment_variable(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) return std::nullopt;
    return value;
}

unsigned fork_generation() noexcept {
    static std::atomic<unsigned> generation{1};
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++generation; });
    return generation.load(std::memory_order_relaxed);
}

}  // namespace mrcudapy::detail
