#include "classes/records.hpp"
#include "machine/health_fields.hpp"
#include "survey/diagnosis_fields.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {

void bind_finding(py::module_& module) {
    bind_enum<Severity>(module, "Severity", "enum.IntEnum", "How much a finding matters.");
    bind_record<Finding>(module, "Finding", "One judgement of the evidence.");
}

void bind_health(py::module_& module) {
    bind_record<Unchecked>(module, "Unchecked", "A check that could not be made.");
    bind_record<Xid>(module, "Xid", "An error that the driver reported.",
                     {"code", "name", "blame", "age_s"})
        .def_property_readonly("name", on_self(&Xid::name), "None for one that we do not know.")
        .def_property_readonly(
            "blame", on_self(&Xid::blame),
            "What it usually points to: 'hardware' or 'program'. None if it does not say.")
        .def_property_readonly("action", on_self(&Xid::action),
                               "'none', 'restart_program', 'check', 'reset' or 'reboot'.");
    bind_record<GpuHealth>(
        module, "GpuHealth",
        "What the driver reports of a GPU's health, before any judgement. None means unknown.");
    bind_record<Quarantine>(module, "Quarantine", "Why a GPU is, or was, kept out of selection.");
    bind_record<Nic>(module, "Nic", "One port of an RDMA adapter. None means unknown.");
    bind_record<Mismatch>(module, "Mismatch", "A 32-bit word that was wrong.");
    bind_record<HeldBack>(module, "HeldBack",
                          "The seconds for which a GPU's clocks were held down.");
    bind_record<UnitResult>(module, "UnitResult", "How one part of a GPU fared in its self-test.");
    def_ok(bind_record<SelfTest>(module, "SelfTest", "What `self_test` covered, and found.",
                                 {"uuid", "ok", "seconds", "mismatches", "skipped", "error"}),
           "Whether it ran to its end with no mismatch, bad link, new ECC error, or Xid that is a "
           "fault.")
        .def_property_readonly(
            "rates",
            [](const SelfTest& self) {
                std::map<std::string, double> rates;
                for (const UnitResult& unit : self.units) {
                    if (self.is_comparable(unit)) rates[unit.name] = *unit.rate;
                }
                return rates;
            },
            "By part, the rates that can be set beside another GPU's.");
}

}  // namespace mrcudapy::bindings
