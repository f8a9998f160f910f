#include "transfer/copy_threads.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

namespace mrcudapy::detail {
namespace {

using namespace std::chrono_literals;

constexpr int max_threads = 64;

/// Waking a thread costs as much as a small transfer's share, so a short wait is spent awake.
template <class Done>
void spin_briefly(const Done& done) {
    const auto end = std::chrono::steady_clock::now() + 100us;
    while (!done() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

/// For the same reason, a lock held for nanoseconds is not worth sleeping on.
std::unique_lock<std::mutex> lock_awake(std::mutex& mutex) {
    std::unique_lock lock(mutex, std::defer_lock);
    spin_briefly([&] { return lock.try_lock(); });
    if (!lock) lock.lock();
    return lock;
}

struct Job {
    const std::function<void(bool)>& work;
    const CpuSet& cpus;
    int places;
    std::atomic<int> inside = 0;
};

class CopyThreads {
public:
    void run(Job& job) {
        post(job);
        job.work(true);
        auto lock = lock_awake(mutex_);
        std::erase(jobs_, &job);
        places_ -= job.places;
        lock.unlock();
        spin_briefly([&] { return job.inside == 0; });
        lock = lock_awake(mutex_);
        left_.wait(lock, [&] { return job.inside == 0; });
    }

private:
    void post(Job& job) {
        const int limit = std::min(job.cpus.usable_count() - 1, max_threads);
        {
            const auto lock = lock_awake(mutex_);
            jobs_.push_back(&job);
            places_ += job.places;
            try {
                for (; threads_ < std::min(limit, working_ + places_); ++threads_)
                    start_thread("mrcudapy-copy", [this] { serve(); }).detach();
            } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
                // Fewer threads are only slower.
            }
        }
        // One call for all: waking them in a chain costs 60 us a link.
        posted_.notify_all();
    }

    void serve() {
        CpuSet cpus = CpuSet::of_this_thread();
        for (;;) {
            spin_briefly([&] { return places_ > 0; });
            Job& job = join();
            if (cpus != job.cpus) (cpus = job.cpus).apply_to_this_thread();
            job.work(false);
            const auto lock = lock_awake(mutex_);
            --working_;
            if (--job.inside == 0) left_.notify_all();
        }
    }

    Job& join() {
        auto lock = lock_awake(mutex_);
        posted_.wait(lock, [&] { return !jobs_.empty(); });
        Job& job = *jobs_.front();
        if (--job.places == 0) jobs_.erase(jobs_.begin());
        ++job.inside;
        ++working_;
        --places_;
        return job;
    }

    std::mutex mutex_;
    std::condition_variable posted_;
    std::condition_variable left_;
    /// Those with places open.
    std::vector<Job*> jobs_;
    std::atomic<int> places_ = 0;
    int threads_ = 0;
    int working_ = 0;
};

}  // namespace

void work_with_copy_threads(int helpers, const CpuSet& cpus,
                            const std::function<void(bool)>& work) {
    if (helpers <= 0) return work(true);
    static auto& threads = *new CopyThreads;  // They sleep through the process's exit.
    Job job{work, cpus, helpers};
    threads.run(job);
}

}  // namespace mrcudapy::detail
