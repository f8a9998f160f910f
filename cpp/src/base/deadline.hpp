#pragma once

#include <chrono>

#include "base/waiting.hpp"

namespace mrcudapy::detail {

/// Sleeps in slices, checking for an interrupt after each.
void sleep_interruptibly(Seconds time);

class Deadline {
public:
    /// Throws std::invalid_argument if `timeout` is negative or NaN.
    explicit Deadline(Seconds timeout);

    Seconds left() const;
    bool passed() const { return left().count() <= 0; }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    Seconds timeout_;
};

}  // namespace mrcudapy::detail
