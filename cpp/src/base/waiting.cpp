#include "base/waiting.hpp"

#include <atomic>

namespace mrcudapy {
namespace {
std::atomic<void (*)()> interrupt_check{nullptr};
}

void set_interrupt_check(void (*check)()) noexcept { interrupt_check = check; }

namespace detail {

void check_interrupt() {
    if (auto* check = interrupt_check.load()) check();
}

}  // namespace detail
}  // namespace mrcudapy
