#include "mrcudapy/lease.hpp"
#include "mrcudapy/selection.hpp"
#include "placement/placement_fields.hpp"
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
        [](const std::optional<Requirements>& need, const std::optional<Machine>& machine) {
            return select(need.value_or(Requirements{}), machine ? *machine : scan());
        },
        "need"_a = py::none(), "machine"_a = py::none(), Released(),
        "The best visible GPUs that fit and are not leased. Reserves nothing. Cost: survey.\n\n"
        "Prefers idle ones, then the best-linked group. SelectionError gives a reason for each "
        "GPU.");
    module.def("visible_devices_value", visible_devices_value, "gpus"_a,
               "A CUDA_VISIBLE_DEVICES under which `gpus[i]` is ordinal i.");
    module.def("visible_devices_indices", visible_devices_indices, "gpus"_a, "machine"_a,
               "The same in numbers. Raises ValueError where they would be a guess.");
}

void bind_lease(py::module_& module) {
    bind_record<LeaseHolder>(module, "LeaseHolder", "A process that has leased a GPU.");
    bind_class<Lease>(
        module, "Lease",
        "GPUs reserved against other jobs that also lease. Keep it: dropping it ends it.")
        .def_property_readonly(
            "gpus", [](const Lease& self) { return self.gpus(); }, "The GPUs, by ordinal.")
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
        "lease",
        [](const std::optional<Requirements>& need, double timeout, const Integer& share) {
            return lease(need.value_or(Requirements{}), Seconds(timeout), share.as<int>("share"));
        },
        "need"_a = py::none(), "timeout"_a = 0.0, "share"_a = 1, Released(),
        "Select and reserve in one step, all or nothing. Cost: survey.\n\n"
        "`share` is the most holders that each GPU may have. Raises SelectionError after "
        "`timeout`\nseconds, or at once if waiting cannot help.");
    module.def(
        "lease_holders", [](const DeviceLike& gpu) { return lease_holders(gpu.record()); }, "gpu"_a,
        Released(), "Who holds a GPU now. Cost: survey.");
}

}  // namespace

void bind_placement(py::module_& module) {
    bind_selection(module);
    bind_lease(module);
}

}  // namespace mrcudapy::bindings
