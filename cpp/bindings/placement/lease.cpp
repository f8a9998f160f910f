#include "mrcudapy/lease.hpp"

#include <chrono>

#include "classes/records.hpp"
#include "device/device_like.hpp"
#include "placement/placement.hpp"
#include "placement/placement_fields.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

/// A process that is merely exiting leaves its lease to any child that it has forked.
struct DropUnlessExiting {
    void operator()(Lease* lease) const {
        if (Py_IsInitialized() != 0) delete lease;
    }
};

using WaitCallback = Annotated<"collections.abc.Callable[[int], builtins.object] | None">;

Lease take_lease(const Need& need, double timeout, const Integer& share, const std::string& label,
                 const WaitCallback& callback) {
    const Requirements wanted = need_from(need);
    OnWait on_wait;
    if (!callback.is_none()) {
        if (PyCallable_Check(callback.ptr()) == 0)
            throw py::type_error("on_wait must be callable, not " + type_name_of(callback));
        on_wait = [&callback](int ahead) {
            const Gil gil;
            call_python(callback, py::make_tuple(ahead));
        };
    }
    return without_gil(
        [&] { return lease(wanted, Seconds(timeout), share.as<int>("share"), label, on_wait); });
}

double age_of(double since) {
    const Seconds now = std::chrono::system_clock::now().time_since_epoch();
    return std::max(now.count() - since, 0.0);
}

}  // namespace

void bind_lease(py::module_& module) {
    bind_record<LeaseHolder>(module, "LeaseHolder", "A process that has leased a GPU.",
                             {"pid", "share", "user", "command", "label"})
        .def_property_readonly(
            "age_s",
            [](const LeaseHolder& self) {
                return self.since ? std::optional(age_of(*self.since)) : std::nullopt;
            },
            "The seconds from `since` until now.");
    bind_record<LeaseWaiter>(module, "LeaseWaiter", "A request that waits for a lease.",
                             {"pid", "user", "command", "label", "request", "stopped"})
        .def_property_readonly(
            "age_s", [](const LeaseWaiter& self) { return age_of(self.since); },
            "The seconds from `since` until now.");
    bind_class<Lease, std::unique_ptr<Lease, DropUnlessExiting>>(
        module, "Lease",
        "GPUs reserved against other jobs that also lease. Keep it: dropping it ends it.")
        .def_property_readonly(
            "gpus", [](const Lease& self) { return self.gpus(); }, "The GPUs, by ordinal.")
        .def_property_readonly(
            "devices", released(&Lease::devices),
            "Their handles in this process. They are the default while it is held. Cost: describe.")
        .def_property_readonly(
            "environ", on_self(&Lease::environ),
            "Variables for a child, never applied here. Under them `gpus[i]` is ordinal i.")
        .def_property_readonly("held", on_self(&Lease::held), "False once released.")
        .def("release", on_self(&Lease::release),
             "Repeating is harmless. In a forked child, it leaves the parent's hold alone.")
        .def("keep_across_exec", on_self(&Lease::keep_across_exec),
             "Let the program that this process becomes through exec go on holding it.")
        .def(
            "__enter__",
            [](Lease& self) -> Lease& {
                if (!self.held())
                    throw std::runtime_error("this lease has been released; take a new one");
                return self;
            },
            py::return_value_policy::reference)
        .def("__exit__", [](const Lease& self, const py::args&) { self.release(); })
        .def("__repr__", [](const py::handle& self) { return repr_of(self, {"gpus", "held"}); });
    module.def("lease", take_lease, "need"_a = py::none(), "timeout"_a = 0.0, "share"_a = 1,
               py::kw_only(), "label"_a = "", "on_wait"_a = py::none(),
               R"(Select and reserve in one step, all or nothing. Cost: survey.

Requests that wait are served in the order in which they came. Unless `need` has
`min_free_memory`, it also waits for a GPU that jobs with no lease have over half filled.

Args:
    need: What the job needs. By default, any one healthy GPU.
    timeout: How many seconds to wait. It may be `math.inf`. A driver that hangs gets no
        longer, but at least 2 s.
    share: The most holders that each GPU may have, from 1 to 64.
    label: Up to 120 bytes, which `mrcudapy queue` shows to every user.
    on_wait: Called with the number of waiters ahead, when the wait starts and moves.

Raises:
    SelectionError: After `timeout`, or at once if waiting cannot help.

Example:
    >>> with lease(Requirements(2, min_free_memory=20 << 30), timeout=600) as held:
    ...     first, second = held.devices)");
    module.def(
        "lease_waiters",
        [](const std::optional<Machine>& machine) {
            return lease_waiters(machine ? *machine : scan());
        },
        "machine"_a = py::none(), Released(),
        R"(Who waits for a lease, in order of service. Cost: survey.

Args:
    machine: A result of `scan`, to save taking another.

Raises:
    SnapshotError: If `machine` came from a snapshot.)");
    module.def(
        "lease_holders", [](const DeviceLike& gpu) { return lease_holders(gpu.record()); }, "gpu"_a,
        Released(), R"(Who holds a GPU now. Cost: survey.

Args:
    gpu: A live `Gpu`, or any other name of a device.

Raises:
    OSError: If the lock folder cannot be opened.)");
    module.def(
        "unleased_processes",
        [](const DeviceLike& gpu) { return unleased_processes(gpu.record()); }, "gpu"_a, Released(),
        R"(The other processes that use a GPU without a lease. Cost: survey.

Args:
    gpu: A live `Gpu`, or any other name of a device.

Raises:
    OSError: If the lock folder cannot be opened.)");
    module.def(
        "unleased_memory", [](const DeviceLike& gpu) { return unleased_memory(gpu.record()); },
        "gpu"_a, Released(),
        R"(The bytes in use that the driver lists under no lease, nor this process. Cost: survey.

It includes the jobs of other containers, whose processes cannot be seen. It is 0 where the driver
does not tell.

Args:
    gpu: A live `Gpu`, or any other name of a device.

Raises:
    OSError: If the lock folder cannot be opened.)");
}

}  // namespace mrcudapy::bindings
