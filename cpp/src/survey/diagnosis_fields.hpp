#pragma once

#include <array>

#include "machine/health_fields.hpp"
#include "mrcudapy/diagnosis.hpp"

namespace mrcudapy::detail {

template <>
struct EnumNames<Severity> {
    using enum Severity;
    static constexpr auto list =
        std::to_array<EnumName<Severity>>({{info, "info"}, {warning, "warning"}, {error, "error"}});
};

template <>
struct Fields<Finding> {
    using T = Finding;
    static constexpr std::tuple list{
        field("id", &T::id, "Stable, such as 'no_driver'."),
        field("severity", &T::severity, "Only an error makes a diagnosis not ok."),
        field("cause", &T::cause, "What is wrong, in one line."),
        field("evidence", &T::evidence, "What was observed."),
        field("remedy", &T::remedy, "What to do."),
        field("gpu", &T::gpu, "The UUID of the GPU concerned, if it is about one."),
    };
};

template <>
struct Fields<Diagnosis> {
    static constexpr std::tuple list{
        field("findings", &Diagnosis::findings, "Most severe first."),
        added_field("unchecked", &Diagnosis::unchecked,
                    "Each check that could not be made, and why."),
    };
};

}  // namespace mrcudapy::detail
