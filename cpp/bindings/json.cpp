#include "placement/placement_fields.hpp"
#include "snapshot/json_codec.hpp"
#include "support/annotated.hpp"
#include "support/classes.hpp"
#include "survey/diagnosis_fields.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {

namespace {

template <class T>
void def_to_dict() {
    const py::type cls = py::type::of<T>();
    const auto to_dict = [](const T& self)->Annotated<"dict[str, builtins.object]"> {
        const py::object parse = py::module_::import("json").attr("loads");
        if constexpr (std::same_as<T, Machine>) {
            return parse(self.to_json());
        } else {
            return parse(detail::to_line(self));
        }
    };
    cls.attr("to_dict") = py::cpp_function(to_dict, py::name("to_dict"), py::is_method(cls),
                                           "Its fields as plain data, spelled as in a snapshot.");
}

template <class... Records>
void def_to_dicts() {
    (def_to_dict<Records>(), ...);
}

}  // namespace

void bind_json() {
    def_to_dicts<Machine, Gpu, GpuStatus, GpuProcess, FailedGpu, Evidence, Figure, Measurement,
                 PeerCheck, PeerReport, Finding, Diagnosis, LeaseHolder, LeaseWaiter, GpuHealth,
                 Xid, Unchecked, Nic, Mismatch, SelfTest, CodeImage, CodeUnits, CodeFile, CodeFit,
                 GenerationFit, GpuCode>();
}

}  // namespace mrcudapy::bindings
