#include "os/exit_barrier.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/deadline.hpp"

namespace mrcudapy::detail {
namespace {

std::atomic<int> holds{0};
std::atomic<pid_t> holders_process{0};
std::atomic<bool> leaving{false};
thread_local bool this_thread_is_leaving = false;

void wait_for_holders() {
    this_thread_is_leaving = true;
    leaving = true;
    // A forked child inherits the count, but none of the threads.
    if (holders_process != getpid()) return;
    for (const Deadline limit(Seconds(5)); holds > 0 && !limit.passed();)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

ExitBarrier::ExitBarrier() {
    holders_process = getpid();
    std::atexit(wait_for_holders);
}

bool ExitBarrier::exiting() noexcept { return leaving && !this_thread_is_leaving; }

ExitBarrier::Hold::Hold(const ExitBarrier& /*barrier*/) {
    ++holds;
    if (!exiting()) return;
    --holds;
    for (;;) pause();  // Too late to start, and the process is about to end.
}

ExitBarrier::Hold::~Hold() { --holds; }

}  // namespace mrcudapy::detail
