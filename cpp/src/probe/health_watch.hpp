#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "driver/nvml.hpp"
#include "mrcudapy/gpu.hpp"
#include "mrcudapy/waiting.hpp"
#include "mrcudapy/watch_report.hpp"

namespace mrcudapy::detail {

/// Follows what the driver reports of some GPUs from now on, for a self-test or for a job. It lasts
/// as long as the helper.
class HealthWatch {
public:
    struct Card {
        /// Kept up to date for the rules. Its Xids, link errors and reasons for a slowdown are
        /// those since the watch began.
        Gpu gpu;
        WatchedGpu seen;
        /// Of the whole card, and of the slice if it is one. Null if NVML does not know it.
        nvmlDevice_t handle = nullptr;
        nvmlDevice_t own_handle = nullptr;
        /// Whether the driver gives this helper its events.
        bool is_heard = false;
        /// Its totals when the watch began.
        GpuHealth first;
        std::optional<std::uint64_t> first_energy;
    };

    explicit HealthWatch(const std::vector<Gpu>& gpus);

    std::span<Card> cards() { return cards_; }
    /// By the steady clock, which all processes share.
    Seconds start() const { return start_; }
    Seconds age() const { return steady_time() - start_; }
    /// Makes this the sequel of a watch that began at `start`, and saw this of each card.
    void resume(Seconds start, std::span<const WatchedGpu> seen,
                std::span<const std::optional<std::uint64_t>> first_energies);
    /// Whether a wait for events has failed, so that some may have been missed.
    bool is_deaf() const { return is_deaf_; }

    /// Waits up to `limit` for events, and takes all that have come. True if there is news, after
    /// which the GPU concerned has been read again. Repeats are only counted.
    bool listen(Seconds limit);
    /// The cheap readings. True if there is news.
    bool sample();
    /// The rest, which take several milliseconds for each GPU.
    void read_totals();

private:
    static Seconds steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }
    bool note(Card& card, const nvmlEventData_t& event) const;

    std::vector<Card> cards_;
    nvmlEventSet_t events_ = nullptr;
    Seconds start_{};
    Seconds last_sample_{};
    bool is_deaf_ = false;
};

}  // namespace mrcudapy::detail
