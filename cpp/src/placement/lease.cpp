#include "mrcudapy/lease.hpp"

#include <atomic>
#include <random>

#include "base/deadline.hpp"
#include "machine/liveness.hpp"
#include "mrcudapy/selection.hpp"
#include "os/process.hpp"
#include "placement/selection.hpp"

namespace mrcudapy {

using namespace detail;
using namespace std::chrono_literals;

struct Lease::State {
    std::vector<Gpu> gpus;
    std::map<std::string, std::string> variables;
    unsigned generation = fork_generation();
    /// Null once released. Not a mutex, which a fork could copy while it is locked.
    std::atomic<LockFolder*> folder = new LockFolder(true);

    ~State() { delete folder.load(); }

    /// False if another job won a race, which happens only when turns were not taken.
    bool try_reserve(const Requirements& need, const Machine& machine, int share) {
        const LockFolder& locks = *folder;
        const LockFolder::Turn turn(locks);
        gpus = choose(need, machine, &locks, share);
        std::vector<Mark> marks;
        for (const Gpu& gpu : gpus) {
            const auto mark = try_hold(locks, gpu.uuid, share_on(gpu, share));
            if (!mark) {
                locks.clear_own_marks();
                return false;
            }
            marks.push_back(*mark);
        }
        mark_identity(locks);
        variables = {{"CUDA_VISIBLE_DEVICES", visible_devices_value(gpus)},
                     {lease_variable, join(marks, ",")}};
        return true;
    }
};

namespace {

/// Whether the machine would do with every other job gone.
bool waiting_can_help(const Requirements& need, Machine machine) {
    for (Gpu& gpu : machine.gpus) {
        if (gpu.free_memory && gpu.total_memory) gpu.free_memory = gpu.total_memory;
        if (gpu.process_count) gpu.process_count = 0;
    }
    try {
        choose(need, machine, nullptr, 1);
        return true;
    } catch (const SelectionError&) {
        return false;
    }
}

}  // namespace

Lease::Lease(const Requirements& need, Seconds timeout, int share) {
    need.validate();
    if (share < 1 || share > max_share)
        throw std::invalid_argument(cat("share must be 1 to ", max_share, ", not ", share));
    const Deadline deadline(timeout);
    state_ = std::make_unique<State>();
    for (Seconds pause = 10ms;; pause = std::min<Seconds>(pause * 1.5, 500ms)) {
        const Machine machine = scan();
        Seconds longest = pause;
        try {
            if (state_->try_reserve(need, machine, share)) return;
        } catch (const SelectionError&) {
            if (deadline.passed() || !waiting_can_help(need, machine)) throw;
            longest = deadline.left();
        }
        // At random, so that jobs that met once do not meet again.
        std::random_device random;
        sleep_interruptibly(
            std::min(pause * std::uniform_real_distribution(0.5, 1.0)(random), longest));
    }
}

Lease::Lease(Lease&&) noexcept = default;
Lease& Lease::operator=(Lease&&) noexcept = default;
Lease::~Lease() = default;

const std::vector<Gpu>& Lease::gpus() const noexcept { return state_->gpus; }
const std::map<std::string, std::string>& Lease::environ() const noexcept {
    return state_->variables;
}
bool Lease::held() const { return state_ && state_->folder != nullptr; }

void Lease::release() const {
    if (!state_) return;
    const std::unique_ptr<LockFolder> folder(state_->folder.exchange(nullptr));
    // Closing alone would leave it held by any worker that was forked meanwhile.
    if (folder && state_->generation == fork_generation()) folder->clear_own_marks();
}

void Lease::keep_across_exec() const {
    const LockFolder* folder = state_->folder;
    if (folder == nullptr) throw std::logic_error("this lease has been released");
    folder->keep_across_exec();
}

Lease lease(const Requirements& need, Seconds timeout, int share) {
    return Lease(need, timeout, share);
}

std::vector<LeaseHolder> lease_holders(const Gpu& gpu) {
    require_live(gpu, "find who holds");
    return read_holders(LockFolder(false), gpu.uuid);
}

}  // namespace mrcudapy
