#include <pybind11/stl/filesystem.h>

#include "machine/machine_fields.hpp"
#include "mrcudapy/gpu_code.hpp"
#include "support/classes.hpp"
#include "survey/diagnosis_fields.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

void bind_record_of_machine(py::module_& module) {
    bind_record<Evidence>(
        module, "Evidence",
        "What was observed of the driver, before any judgement. None means unknown.");
    bind_record<Machine>(module, "Machine",
                         "A record of a machine's GPUs, from `scan`, `capture` or a snapshot.",
                         {"name", "driver_version", "gpus", "failed"})
        .def_property_readonly("visible", on_self(&Machine::visible),
                               "What CUDA would enumerate, in its order.")
        .def(
            "renamed",
            [](Machine self, const py::str& name) {
                self.name = name;
                return self;
            },
            "name"_a, "A copy under another name.")
        .def(
            "find",
            [](const Machine& self, const DeviceLike& name) { return self.find(name.text()); },
            "name"_a, "The GPU with this ordinal, UUID, unique UUID prefix or PCI address.")
        .def("with_results", on_self(&Machine::with_results), "measurements"_a = py::tuple(),
             "peer_report"_a = py::none(), py::kw_only(), "self_tests"_a = py::tuple(),
             "failures"_a = py::dict(),
             "A copy that also holds what the probes found, for saving or for `diagnose`.\n\n"
             "`failures` says, by UUID, why a GPU could not be measured.")
        .def("anonymized", on_self(&Machine::anonymized),
             "A copy with the host name, UUIDs, processes and home folders replaced consistently.")
        .def("to_json", on_self(&Machine::to_json), Released(), "The text that `save` writes.")
        .def("save", on_self(&Machine::save), "path"_a, Released(),
             "Write a snapshot in one step, or leave the file as it was.")
        .def_static("load", &Machine::load, "path"_a, Released(),
                    "Read a snapshot. SnapshotError names the file and the field.")
        .def_static(
            "from_json",
            [](const std::variant<py::str, py::bytes>& text) {
                return Machine::from_json(
                    std::visit([](const auto& held) { return std::string(held); }, text));
            },
            "text"_a, "As `load`, from the file's contents.")
        .def_static(
            "example", [](const OsText& name) { return Machine::example(name.bytes); }, "name"_a,
            "A bundled snapshot. Its `description` says what was recorded.")
        .def_static("example_names", &Machine::example_names, "The names that `example` takes.");

    module.def(
        "scan",
        [](std::optional<double> timeout) {
            return timeout ? scan_in_helper(Seconds(*timeout)) : scan();
        },
        "timeout"_a = py::none(), Released(),
        "The machine as NVML sees it. Never raises for a missing or broken driver. Cost: "
        "survey.\n\n"
        "With a `timeout`, NVML is asked from the helper, so that a hung driver costs no more.");
    module.def(
        "capture", [](double timeout) { return capture(Seconds(timeout)); }, "timeout"_a = 30.0,
        Released(),
        "`scan()`, plus status, CUDA's own view and evidence, all from the helper. Cost: "
        "survey.\n\n"
        "A hang or crash in the driver becomes `evidence.helper_problem`.");
}

void bind_diagnosis(py::module_& module) {
    bind_record<Diagnosis>(module, "Diagnosis", "What is wrong with a machine, if anything.")
        .def_property_readonly("ok", on_self(&Diagnosis::ok), "Whether no finding is an error.")
        .def("__bool__", on_self(&Diagnosis::ok));
    module.def(
        "diagnose",
        [](const std::optional<Machine>& machine, double timeout,
           const std::optional<Integer>& expect_gpus, const std::optional<GpuCode>& code) {
            const auto count =
                expect_gpus ? std::optional(expect_gpus->as<int>("expect_gpus")) : std::nullopt;
            return without_gil([&] {
                if (code)
                    return diagnose(machine ? *machine : capture(Seconds(timeout)), *code, count);
                return machine ? diagnose(*machine, count) : diagnose(Seconds(timeout), count);
            });
        },
        "machine"_a = py::none(), py::kw_only(), "timeout"_a = 30.0, "expect_gpus"_a = py::none(),
        "code"_a = py::none(),
        "Cause, evidence and remedy for each fault of `machine`, or of this one. Cost: survey.\n\n"
        "Fewer working GPUs than `expect_gpus` is an error. Hidden ones count; MIG slices do not.\n"
        "With `code`, it also says whether each visible GPU can run that.");
}

}  // namespace

void bind_machine(py::module_& module) {
    bind_record_of_machine(module);
    bind_diagnosis(module);
    bind_record<Visibility>(module, "Visibility",
                            "What the driver makes of a CUDA_VISIBLE_DEVICES.");
    module.def(
        "parse_visible_devices",
        [](const std::optional<OsText>& value, const std::vector<std::string>& uuids) {
            return parse_visible_devices(
                value ? std::optional<std::string_view>(value->bytes) : std::nullopt, uuids);
        },
        "value"_a, "uuids"_a,
        "Read `value` (None if unset) as the driver does. `uuids` lists every GPU, in CUDA's "
        "order.");
}

}  // namespace mrcudapy::bindings
