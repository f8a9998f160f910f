#include "memory/release_scope.hpp"

#include <atomic>

namespace mrcudapy::detail {

namespace {
std::atomic<ReleaseScope> release_scope{nullptr};
}

void set_release_scope(ReleaseScope scope) noexcept { release_scope = scope; }

void in_release_scope(const std::function<void()>& release) {
    const ReleaseScope scope = release_scope;
    scope != nullptr ? scope(release) : release();
}

}  // namespace mrcudapy::detail
