#include <chrono>

#include "mrcudapy/lease.hpp"
#include "mrcudapy/rank.hpp"
#include "mrcudapy/selection.hpp"
#include "placement/placement_fields.hpp"
#include "support/annotated.hpp"
#include "support/classes.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

Requirements make_requirements(const Integer& count, const std::optional<Integer>& min_free_memory,
                               std::optional<Version> capability, bool idle,
                               std::optional<std::vector<std::string>> architectures,
                               std::optional<Version> cuda_version, bool peer_access, bool healthy,
                               std::optional<GpuCode> code) {
    Requirements need{count.as<int>("count"),   std::nullopt, capability,  idle,
                      std::move(architectures), cuda_version, peer_access, healthy,
                      std::move(code)};
    if (min_free_memory)
        need.min_free_memory = min_free_memory->as<std::uint64_t>("min_free_memory");
    need.validate();
    return need;
}

using Need = Annotated<"mrcudapy.Requirements | None">;
using WaitCallback = Annotated<"collections.abc.Callable[[int], builtins.object] | None">;

Requirements need_from(const Need& need) {
    if (need.is_none()) return {};
    if (py::isinstance<Requirements>(need)) return need.cast<Requirements>();
    throw py::type_error(
        py::str("need must be a Requirements, such as Requirements({}), not {}")
            .format(py::isinstance<py::int_>(need) ? py::object(need) : py::int_(2),
                    type_name_of(need)));
}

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

void bind_selection(py::module_& module) {
    bind_record<Requirements>(module, "Requirements",
                              "What a job needs. A GPU whose relevant fact is unknown is not fit.")
        .def(py::init(&make_requirements), "count"_a = 1, py::kw_only(),
             "min_free_memory"_a = py::none(), "min_compute_capability"_a = py::none(),
             "idle"_a = false, "architectures"_a = py::none(), "cuda_version"_a = py::none(),
             "peer_access"_a = false, "healthy"_a = true, "code"_a = py::none());
    bind_record<Verdict>(module, "Verdict", "True if a GPU is fit.")
        .def("__bool__", on_self(&Verdict::operator bool));
    module.def("check", check, "gpu"_a, "need"_a, "Judge one GPU's record. Touches nothing.");
    module.def(
        "select",
        [](const Need& need, const std::optional<Machine>& machine) {
            const Requirements wanted = need_from(need);
            return without_gil([&] { return select(wanted, machine ? *machine : scan()); });
        },
        "need"_a = py::none(), "machine"_a = py::none(),
        "The best visible GPUs that fit and are not leased. Reserves nothing. Cost: survey.\n\n"
        "Prefers idle ones, then the best-linked group. SelectionError gives a reason for each "
        "GPU.");
    module.def("visible_devices_value", visible_devices_value, "gpus"_a,
               "A CUDA_VISIBLE_DEVICES under which `gpus[i]` is ordinal i.");
    module.def("visible_devices_indices", visible_devices_indices, "gpus"_a, "machine"_a,
               "The same in numbers. Raises ValueError where they would be a guess.");
}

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
    bind_class<Lease>(
        module, "Lease",
        "GPUs reserved against other jobs that also lease. Keep it: dropping it ends it.")
        .def_property_readonly(
            "gpus", [](const Lease& self) { return self.gpus(); }, "The GPUs, by ordinal.")
        .def_property_readonly(
            "devices", released(&Lease::devices),
            "Their handles in this process, to pass as `device`. Cost: describe.")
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
    module.def(
        "lease", take_lease, "need"_a = py::none(), "timeout"_a = 0.0, "share"_a = 1, py::kw_only(),
        "label"_a = "", "on_wait"_a = py::none(),
        "Select and reserve in one step, all or nothing. Cost: survey.\n\n"
        "Requests that wait are served in the order in which they came.\n\n"
        "Args:\n"
        "    need: What the job needs. By default, any one healthy GPU.\n"
        "    timeout: How many seconds to wait. It may be `math.inf`.\n"
        "    share: The most holders that each GPU may have, from 1 to 64.\n"
        "    label: Up to 120 bytes, which `mrcudapy queue` shows to every user.\n"
        "    on_wait: Called with the number of waiters ahead, when the wait starts and moves.\n\n"
        "Raises:\n"
        "    SelectionError: After `timeout`, or at once if waiting cannot help.");
    module.def(
        "lease_waiters",
        [](const std::optional<Machine>& machine) {
            return lease_waiters(machine ? *machine : scan());
        },
        "machine"_a = py::none(), Released(),
        "Who waits for a lease, in order of service. Cost: survey.\n\n"
        "Args:\n"
        "    machine: A result of `scan`, to save taking another.\n\n"
        "Raises:\n"
        "    SnapshotError: If `machine` came from a snapshot.");
    module.def(
        "lease_holders", [](const DeviceLike& gpu) { return lease_holders(gpu.record()); }, "gpu"_a,
        Released(), "Who holds a GPU now. Cost: survey.");
}

}  // namespace

void bind_placement(py::module_& module) {
    bind_selection(module);
    bind_lease(module);
    module.def(
        "bind_rank",
        [](const std::optional<Integer>& local_rank, const std::optional<Machine>& machine) {
            const auto rank =
                local_rank ? std::optional(local_rank->as<int>("local_rank")) : std::nullopt;
            return bind_rank(rank, machine ? *machine : scan());
        },
        "local_rank"_a = py::none(), "machine"_a = py::none(), Released(),
        "The GPU for one process of a parallel job. Moves the process near it. Cost: survey.\n\n"
        "Rank i gets the i-th visible GPU, or the only one if the launcher has narrowed the mask.\n"
        "It leases nothing, and leaves the mask and the current device alone.\n\n"
        "Args:\n"
        "    local_rank: By default, the one that torchrun, Open MPI, MPICH or Slurm has set.\n"
        "    machine: A result of `scan`, to save taking another.\n\n"
        "Raises:\n"
        "    ValueError: If there is no rank, or there are more ranks than GPUs.");
}

}  // namespace mrcudapy::bindings
