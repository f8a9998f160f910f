#include "probe/self_test_job.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "base/deadline.hpp"
#include "machine/nvml_health.hpp"
#include "machine/nvml_readings.hpp"
#include "mrcudapy/errors.hpp"
#include "probe/health_watch.hpp"
#include "probe/memory_test.hpp"
#include "probe/unit_trial.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"
#include "survey/nvml_inventory.hpp"

namespace mrcudapy::detail {

namespace {

/// Each pass holds full load for this long, which is several times what the rest takes.
constexpr Seconds load_length{1.4};
constexpr Seconds load_launch_length{0.04};
/// The driver's readings of power are this far apart.
constexpr Seconds reading_interval{0.15};

Gpu look_up(const std::string& uuid) {
    const std::vector<Gpu> gpus = read_nvml_inventory().gpus;
    const auto found = std::ranges::find(gpus, uuid, &Gpu::uuid);
    return found == gpus.end() ? Gpu{.uuid = uuid} : *found;
}

/// A process that only holds a context takes none of its time.
bool is_computing(const Gpu& gpu) {
    return gpu.process_count != 0 && read_status(gpu).load_percent != 0;
}

/// Of an error that arose in mid-test. Others come from the host, a licence, MPS or a watchdog.
bool blames_the_gpu(int code) {
    constexpr std::array codes{cudaErrorECCUncorrectable,    cudaErrorNvlinkUncorrectable,
                               cudaErrorIllegalAddress,      cudaErrorHardwareStackError,
                               cudaErrorIllegalInstruction,  cudaErrorMisalignedAddress,
                               cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,
                               cudaErrorLaunchFailure,       cudaErrorUnknown};
    return std::ranges::count(codes, code) != 0;
}

/// Whether it holds a sign of a fault, besides an error.
bool has_bad_signs(const SelfTest& result) {
    return !result.mismatches.empty() || result.new_ecc_errors > 0U ||
           (result.xids && std::ranges::any_of(*result.xids, &Xid::is_fault));
}

/// Adds what the driver has reported since the test began.
void add_health(HealthWatch& watch, SelfTest& result) {
    const HealthWatch::Card& card = watch.cards().front();
    const GpuHealth& now = *card.gpu.health;
    result.new_ecc_errors = growth(card.first.ecc_uncorrected, now.ecc_uncorrected);
    result.new_pcie_replays = growth(card.first.pcie_replays, now.pcie_replays);
    result.new_nvlink_errors = growth(card.first.nvlink_errors, now.nvlink_errors);
    result.slowdown = card.gpu.last_status->throttling;
    result.temperature_c = card.seen.peak_temperature_c;
    result.held_back = card.seen.held_back;
    result.xids = now.xids;
    // A program's Xid is another job's, unless our own work failed.
    if (result.xids && !result.error)
        std::erase_if(*result.xids, [](const Xid& xid) { return xid.blame() == "program"; });
    if (watch.is_deaf() && result.xids && result.xids->empty()) result.xids.reset();
}

/// The passes over one GPU. Keep it current throughout.
class Passes {
public:
    Passes(const Device& device, SelfTest& result, HealthWatch& watch)
        : result_(result),
          watch_(watch),
          bench_(device),
          load_(full_load_of(device), bench_, result.mismatches),
          memory_(device, result) {
        for (const Unit& unit : units_of(device))
            units_.emplace_back(unit, bench_, result.mismatches);
    }

    /// Full load ends with `end`, but lasts at least `least`.
    void run(const Reply& reply, const Deadline& end, Seconds least) {
        // How often memory is swept depends on the clock, so each pass draws from a new start.
        const unsigned seed = result_.seed.value() + result_.passes;
        Random random(seed);
        reply("host link");
        memory_.test_link(random);
        // A bad link would spoil the tables, and every unit would get the blame.
        if (result_.mismatches.empty()) {
            reply("units");
            memory_.time_memory();
            for (UnitTrial& unit : units_) unit.run(random);
        }
        const bool with_load = result_.mismatches.empty() && !load_.result().skipped;
        if (with_load) load_.prepare(random, load_steps);
        reply(wait_for_the_others);
        reply("full load");
        const Seconds left = end.left();
        hold_load(random, with_load,
                  Deadline(std::max(least, left < 1.5 * load_length ? left : load_length)));
        ++result_.passes;
        if (!result_.mismatches.empty()) result_.seed = seed;
    }

    void sum_up() {
        result_.units.clear();
        for (const UnitTrial& unit : units_) result_.units.push_back(unit.result());
        result_.multiprocessors = result_.units.front().multiprocessors;
        for (const UnitResult& unit : result_.units) {
            if (!unit.skipped)
                result_.multiprocessors = std::min(result_.multiprocessors, unit.multiprocessors);
        }
        result_.units.push_back(load_.result());
        std::ranges::move(memory_.results(), std::back_inserter(result_.units));
    }

private:
    /// Keeps two streams fed: one with the load, and one with the memory test.
    void hold_load(Random& random, bool with_load, const Deadline& end) {
        const auto is_over = [&] { return end.passed() || !result_.mismatches.empty(); };
        watch_.sample();
        Deadline next_reading(reading_interval);
        if (with_load) load_.launch(load_launch_length);
        memory_.launch(random);
        for (;; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
            if (with_load && bench_.is_idle()) {
                load_.collect();
                load_.launch(load_launch_length);
                if (next_reading.passed()) {
                    read_under_load();
                    next_reading = Deadline(reading_interval);
                }
            }
            if (!memory_.bench().is_idle()) continue;
            const bool is_sound = memory_.collect();
            if (!is_sound || (is_over() && memory_.tried_both_ways())) break;
            memory_.launch(random);
        }
        if (!with_load) return;
        read_under_load();
        load_.collect();
    }

    void read_under_load() {
        watch_.sample();
        nvmlDevice_t card = watch_.cards().front().handle;
        if (card == nullptr) return;
        const auto add = [count = ++readings_](std::optional<double>& mean,
                                               std::optional<double> value) {
            if (value) mean = std::lerp(mean.value_or(*value), *value, 1.0 / count);
        };
        add(result_.power_w, read_instant_power(card));
        add(result_.clock_mhz, NVML(nvmlDeviceGetClockInfo).read<unsigned>(card, NVML_CLOCK_SM));
    }

    SelfTest& result_;
    HealthWatch& watch_;
    int readings_ = 0;
    TrialBench bench_;
    std::vector<UnitTrial> units_;
    UnitTrial load_;
    /// Last, because it takes most of the memory that is left.
    MemoryTest memory_;
};

}  // namespace

void serve_self_test(std::string_view argument, const Reply& reply) {
    const auto order = from_line<SelfTestOrder>(argument);
    const Deadline end{Seconds(order.seconds)};
    const Gpu gpu = look_up(order.uuid);
    SelfTest result{.uuid = order.uuid, .seed = order.seed, .shared = is_computing(gpu)};
    bool began = false;
    HealthWatch watch({gpu});
    const auto report = [&] {
        result.seconds = end.spent().count();
        watch.listen(Seconds(0));
        watch.read_totals();
        nvmlDevice_t own = watch.cards().front().own_handle;
        if (const auto now = own != nullptr ? read_processes(own, false) : std::nullopt)
            result.shared |= std::cmp_greater(now->size(), gpu.process_count.value_or(0) + 1);
        add_health(watch, result);
        result.faulty = result.faulty || (began && !result.skipped && has_bad_signs(result));
        reply(to_line(result));
    };
    try {
        const Device device(order.uuid);
        const DeviceGuard guard(device);
        // Left to the process's end, which frees it faster, and cannot hang.
        auto& passes = *new Passes(device, result, watch);
        began = true;
        // A slow start, as when many GPUs start at once, must not leave the load no time.
        for (Seconds least = std::min(Seconds(order.seconds / 3), load_length);; least = {}) {
            passes.run(reply, end, least);
            passes.sum_up();
            report();
            if (!result.ok() || end.passed()) return;
        }
    } catch (const CudaError& error) {
        const bool taken = error.code() == cudaErrorMemoryAllocation ||
                           error.code() == cudaErrorDevicesUnavailable;
        (taken && result.passes == 0 ? result.skipped : result.error) = error.what();
        result.faulty =
            (began && blames_the_gpu(error.code())) || error.code() == cudaErrorECCUncorrectable;
        report();
    }
}

const Type& describe(Of<SelfTestOrder>) {
    using enum Privacy;
    using T = SelfTestOrder;
    static constexpr Field fields[] = {
        field<&T::uuid>("uuid", scrubbed),
        field<&T::seconds>("seconds", kept),
        field<&T::seed>("seed", kept),
    };
    return record<fields>;
}

}  // namespace mrcudapy::detail
