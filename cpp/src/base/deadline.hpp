#pragma once

#include <algorithm>
#include <chrono>

#include "base/waiting.hpp"

namespace mrcudapy::detail {

/// Sleeps in slices, checking for an interrupt after each.
void sleep_interruptibly(Seconds time);

class Deadline {
public:
    /// Throws std::invalid_argument if `timeout` is negative or NaN.
    explicit Deadline(Seconds timeout);

    Seconds spent() const { return std::chrono::steady_clock::now() - start_; }
    Seconds left() const;
    bool passed() const { return left().count() <= 0; }

    /// Calls `wait` with how long it may block. If the process is suspended meanwhile, as by a
    /// scheduler, that time does not count: whatever it waits for stood still too.
    template <class Wait>
    bool wait_a_slice(const Wait& wait) {
        const auto before = std::chrono::steady_clock::now();
        const bool result = wait(std::min<Seconds>(left(), interrupt_interval));
        if (const auto took = std::chrono::steady_clock::now() - before;
            took > 4 * interrupt_interval)
            start_ += took;
        return result;
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    Seconds timeout_;
};

}  // namespace mrcudapy::detail
