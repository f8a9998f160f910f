#include "mrcudapy/watch.hpp"

#include "classes/annotated.hpp"
#include "classes/records.hpp"
#include "device/device_like.hpp"
#include "interpreter/shared_object.hpp"
#include "machine/timeout.hpp"
#include "topics.hpp"
#include "watch/watch_fields.hpp"

namespace mrcudapy::bindings {
namespace {

using FaultCallback = Annotated<"collections.abc.Callable[[Finding], builtins.object] | None">;

/// Dropping one waits for `on_fault`, which can never return once Python is exiting.
struct StopUnlessExiting {
    void operator()(Watch* watch) const {
        if (Py_IsInitialized() != 0) DeleteWithoutGil()(watch);
    }
};

OnFault on_fault_from(const FaultCallback& callback) {
    if (callback.is_none()) return {};
    if (PyCallable_Check(callback.ptr()) == 0)
        throw py::type_error("on_fault must be callable, not " + type_name_of(callback));
    return [function = share(callback)](const Finding& fault) {
        if (Py_IsInitialized() == 0) return;
        const Gil gil;
        if (!try_call(function.get(), py::cast(fault))) PyErr_WriteUnraisable(function.get());
    };
}

Watch start_watch(const std::optional<DeviceList>& gpus, const FaultCallback& callback,
                  Timeout timeout) {
    const OnFault on_fault = on_fault_from(callback);
    return without_gil([&] {
        const Seconds limit = seconds_of(timeout);
        return watch(gpus ? std::optional(gpus->records(limit)) : std::nullopt, on_fault, limit);
    });
}

/// Ctrl-C is no failure, and nor is `sys.exit(0)`.
bool is_failure(const py::handle& error) {
    if (py::isinstance(error, PyExc_SystemExit)) return py::bool_(error.attr("code"));
    return py::isinstance(error, PyExc_Exception);
}

}  // namespace

void bind_watch(py::module_& module) {
    bind_enum<Blame>(module, "Blame", "enum.Enum", "Whose fault it was.");
    bind_record<GpuEvent>(module, "GpuEvent", "All of a GPU's events of one kind.");
    bind_record<WatchedGpu>(module, "WatchedGpu",
                            "What a watch saw of one GPU. None means unknown.");
    bind_record<WatchReport>(module, "WatchReport", "What a watch saw, and whose fault it was.",
                             {"blame", "evidence", "seconds"});
    bind_class<Watch, std::unique_ptr<Watch, StopUnlessExiting>>(
        module, "Watch", "Watches a job's GPUs. Keep it: dropping it ends it.")
        .def_property_readonly(
            "report", released(&Watch::report),
            "Until the watch ends, it may be a few seconds old, and its blame is HARDWARE or NONE.")
        .def("finish", on_self(&Watch::finish), "failed"_a = false, Released(),
             R"(End the watch, as leaving its `with` block does. Repeating gives the same report.

Args:
    failed: Whether the job failed. Finding out whose fault that was may take a self-test.)")
        .def(
            "__enter__", [](Watch& self) -> Watch& { return self; },
            py::return_value_policy::reference)
        .def("__exit__",
             [](const Watch& self, const py::args& how) {
                 const bool failed = how.size() > 1 && is_failure(how[1]);
                 without_gil([&] { self.finish(failed); });
             })
        .def("__repr__", [](const py::handle& self) { return repr_of(self, {"report"}); });
    module.def(
        "watch", start_watch, "gpus"_a = py::none(), "on_fault"_a = py::none(), py::kw_only(),
        "timeout"_a = py::none(),
        R"(Watch GPUs for faults while this process, and those that it starts, use them. Cost: survey.

Use it in a `with` block. An exception that leaves the block is the job's failure.

Args:
    gpus: By default, this process's lease, or else all that are visible.
    on_fault: It is called at once with the finding, on another thread, for each GPU that fails.
    timeout: Seconds for the driver to answer, at the start and at the end. By default,
        `default_timeout()`.)");
}

}  // namespace mrcudapy::bindings
