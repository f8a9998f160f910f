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

}  // namespace mrcudapy::detail
