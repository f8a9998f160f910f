#include "mrcudapy/probe.hpp"

#include "classes/annotated.hpp"
#include "classes/records.hpp"
#include "device/device_like.hpp"
#include "machine/probe_fields.hpp"
#include "machine/timeout.hpp"
#include "mrcudapy/lease.hpp"
#include "mrcudapy/machine.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

using Callback = Annotated<"collections.abc.Callable[[str, int, int], builtins.object] | None">;

/// `callback` must outlive the result.
Progress progress_from(const Callback& callback) {
    if (callback.is_none()) return {};
    return [&callback](std::string_view step, int done, int total) {
        const Gil gil;
        call_python(callback, py::make_tuple(step, done, total));
    };
}

std::vector<Gpu> records_of(const std::optional<DeviceList>& gpus, Seconds timeout) {
    return gpus ? gpus->records(timeout) : within_lease(scan_in_helper(timeout).visible());
}

using Seed = std::optional<Integer>;

std::vector<SelfTest> test_all(const std::optional<DeviceList>& gpus, double seconds, bool force,
                               Timeout timeout, const Callback& callback, const Seed& seed) {
    const Progress progress = progress_from(callback);
    const auto number = seed ? std::optional(seed->as<std::uint32_t>("seed")) : std::nullopt;
    return without_gil([&] {
        return self_test_all(records_of(gpus, seconds_of(timeout)), Seconds(seconds), force,
                             seconds_of(timeout), progress, number);
    });
}

}  // namespace

void bind_probe_results(py::module_& module) {
    bind_record<Figure>(module, "Figure", "One measured quantity.");
    bind_record<Measurement>(module, "Measurement", "What `measure` found. GB is 10**9 bytes.");
    bind_enum<PeerVerdict>(module, "PeerVerdict", "enum.Enum", "How one kind of access went.");
    def_ok(bind_record<PeerCheck>(module, "PeerCheck", "What happened in one direction."),
           "Whether every verdict is OK or UNSUPPORTED.");
    def_ok(bind_record<PeerReport>(module, "PeerReport", "What `verify_peers` found.",
                                   {"uuids", "ok"}),
           "Whether every check is ok.")
        .def(
            "__getitem__",
            [](const PeerReport& self, const std::pair<Integer, Integer>& at) {
                return self.at(at.first.as<int, std::out_of_range>("position"),
                               at.second.as<int, std::out_of_range>("position"));
            },
            "pair"_a, py::pos_only(), "`report[accessor, peer]`, by position in `uuids`.");
}

void bind_probe(py::module_& module) {
    module.def(
        "measure",
        [](const DeviceLike& gpu, Timeout timeout, bool force, const Callback& callback) {
            const Progress progress = progress_from(callback);
            return without_gil([&] {
                return measure(gpu.record(seconds_of(timeout)), seconds_of(timeout), progress,
                               force);
            });
        },
        "gpu"_a, "timeout"_a = py::none(), py::kw_only(), "force"_a = false,
        "progress"_a = py::none(),
        R"(Measure a GPU's host link, memory, arithmetic and launches. Cost: survey.

The work runs in another process.

Args:
    gpu: A live `Gpu` that is visible, or any other name of a device.
    timeout: How many seconds each step gets. By default, `default_timeout()`.
    force: Go ahead even if another job uses, leases or waits for a GPU.
    progress: It is called before each step with its name, the steps done and their total.

Raises:
    CudaError: If a step fails, gives wrong results or runs out of time.
    SelectionError: If another job has the GPU.)");
    module.def(
        "self_test",
        [](const DeviceLike& gpu, double seconds, bool force, Timeout timeout,
           const Callback& callback, const Seed& seed) {
            return test_all(DeviceList{{gpu}}, seconds, force, timeout, callback, seed).front();
        },
        "gpu"_a, "seconds"_a = 3.0, py::kw_only(), "force"_a = false, "timeout"_a = py::none(),
        "progress"_a = py::none(), "seed"_a = py::none(),
        R"(Test every unit of a GPU, its memory and its host link, at full power. Cost: survey.

The work runs in another process. A fault is in the result, and is not raised. It also
quarantines the GPU.

Args:
    gpu: A live `Gpu` that is visible, or any other name of a device.
    seconds: About how long to go on. At least one pass runs.
    force: Test it even if another job uses or leases it.
    timeout: How many seconds each part of a pass gets. By default, `default_timeout()`.
    progress: It is called before each part with its name, the percentage done and 100.
    seed: An earlier result's, to repeat its data. By default, the data is new.)");
    module.def(
        "self_test_all", test_all, "gpus"_a = py::none(), "seconds"_a = 3.0, py::kw_only(),
        "force"_a = false, "timeout"_a = py::none(), "progress"_a = py::none(),
        "seed"_a = py::none(),
        R"(`self_test` on several GPUs at once, and then the links between them. Cost: survey.

Args:
    gpus: Those to test. By default, this process's lease, or else all that are visible.
    seconds: About how long to go on, before the links are tried.
    force: Test them even if another job uses or leases them.
    timeout: How many seconds each part of a pass gets. By default, `default_timeout()`.
    progress: It is called before each part with its name, the percentage done and 100.
    seed: An earlier result's, to repeat its data. By default, the data is new.)");
    module.def(
        "verify_peers",
        [](const std::optional<DeviceList>& gpus, Timeout timeout, bool force,
           const Callback& callback) {
            const Progress progress = progress_from(callback);
            return without_gil([&] {
                return verify_peers(records_of(gpus, seconds_of(timeout)), seconds_of(timeout),
                                    progress, force);
            });
        },
        "gpus"_a = py::none(), "timeout"_a = py::none(), py::kw_only(), "force"_a = false,
        "progress"_a = py::none(),
        R"(Try copies, reads and writes in every direction between GPUs. Cost: survey.

The work runs in another process. A fault is a verdict, and is not raised.

Args:
    gpus: Those to try. By default, this process's lease, or else all that are visible.
    timeout: How many seconds each step gets. By default, `default_timeout()`.
    force: Go ahead even if another job uses, leases or waits for a GPU.
    progress: It is called before each step with its name, the steps done and their total.

Raises:
    SelectionError: If another job has any of them.)");
}

}  // namespace mrcudapy::bindings
