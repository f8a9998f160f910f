#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "mrcudapy/export.hpp"
#include "mrcudapy/gpu.hpp"
#include "mrcudapy/waiting.hpp"
#include "mrcudapy/watch_report.hpp"

namespace mrcudapy {

/// Called on the watch's own thread, once for each GPU that has a fault. It must not throw.
using OnFault = std::function<void(const Finding& fault)>;

/// Watches the GPUs of a job, which is this process and those that it starts. The driver is asked
/// from the helper, so it creates no context, and cannot hang the job. Any thread may use it.
class MRCUDAPY_API Watch {
public:
    /// As watch().
    explicit Watch(const std::optional<std::vector<Gpu>>& gpus = std::nullopt,
                   OnFault on_fault = {}, Seconds timeout = default_timeout());
    Watch(Watch&&) noexcept;
    Watch& operator=(Watch&&) noexcept;
    /// Stops watching, with no verdict. Like finish(), it waits for a call of `on_fault`.
    ~Watch();

    /// Until finish(), it may be a few seconds old, and its blame is `hardware` or `none`.
    WatchReport report() const;

    /// Ends the watch, and says whose fault it was if the job `failed`. That may take a self-test.
    /// Repeating gives the same report. In a forked child it only gives report().
    WatchReport finish(bool failed = false) const;

private:
    class State;
    std::shared_ptr<State> state_;
};

/// Returns once it is listening. By default it takes this process's lease, or else the visible
/// GPUs. If the driver gives no answer in `timeout`, the report says so. Cost: survey.
[[nodiscard]] MRCUDAPY_API Watch watch(const std::optional<std::vector<Gpu>>& gpus = std::nullopt,
                                       OnFault on_fault = {}, Seconds timeout = default_timeout());

}  // namespace mrcudapy
