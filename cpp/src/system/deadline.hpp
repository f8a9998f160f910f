#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "mrcudapy/waiting.hpp"

namespace mrcudapy::detail {

/// The longest that a wait goes without calling check_interrupt().
constexpr std::chrono::milliseconds interrupt_interval{50};

/// Calls the function given to set_interrupt_check(). Hold no lock: it can run any Python code.
void check_interrupt();

template <class Ready>
void wait_interruptibly(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        const Ready& ready) {
    while (!changed.wait_for(lock, interrupt_interval, ready)) {
        lock.unlock();
        check_interrupt();
        lock.lock();
    }
}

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
