#pragma once

#include "base/fields.hpp"
#include "code/code_fields.hpp"
#include "mrcudapy/lease.hpp"
#include "mrcudapy/requirements.hpp"

namespace mrcudapy::detail {

template <>
struct Fields<Requirements> {
    using T = Requirements;
    static constexpr std::tuple list{
        field("count", &T::count, "How many GPUs."),
        field("min_free_memory", &T::min_free_memory, "Free bytes on each."),
        field("min_compute_capability", &T::min_compute_capability, "(major, minor)."),
        field("idle", &T::idle, "Under 512 MiB in use, and no compute process listed."),
        field("architectures", &T::architectures,
              "The build's images, as `torch.cuda.get_arch_list()` gives them."),
        field("cuda_version", &T::cuda_version, "The toolkit that it was built with."),
        field("peer_access", &T::peer_access, "Both ways, between every two of the GPUs."),
        field("healthy", &T::healthy, "No `faults`. A GPU whose health is unknown passes."),
        added_field("code", &T::code, "Code of which the GPU must be known to run at least some."),
    };
};

template <>
struct Fields<Verdict> {
    static constexpr std::tuple list{field("reasons", &Verdict::reasons, "Empty if it is fit.")};
};

template <>
struct Fields<LeaseHolder> {
    using T = LeaseHolder;
    static constexpr std::tuple list{
        field("pid", &T::pid, "As its own container numbers it. None for another program's lock."),
        field("share", &T::share, "The most holders that it allows."),
        field("user", &T::user, "Known if that process can be seen from here."),
        field("command", &T::command, "Its program's name, likewise."),
        field("command_line", &T::command_line, "Its program and arguments, likewise."),
        field("label", &T::label, "What it called itself, if anything."),
        field("since", &T::since, "When it was granted, as `time.time()`. None for version 0.1."),
        field("count", &T::count, "How many GPUs it asked for. None for version 0.1."),
        field("request", &T::request, "All that it asked for, for people to read."),
    };
};

template <>
struct Fields<LeaseWaiter> {
    using T = LeaseWaiter;
    static constexpr std::tuple list{
        field("pid", &T::pid, "As its own container numbers it."),
        field("share", &T::share, "The most holders that it will allow."),
        field("user", &T::user, "Known if that process can be seen from here."),
        field("command", &T::command, "Its program's name, likewise."),
        field("command_line", &T::command_line, "Its program and arguments, likewise."),
        field("label", &T::label, "What it called itself, if anything."),
        field("since", &T::since, "When it began to wait, as `time.time()`."),
        field("count", &T::count, "How many GPUs it asks for."),
        field("request", &T::request, "All that it asks for, for people to read."),
        field("uuids", &T::uuids,
              "The GPUs that it could use, which no later request may take. Empty while it is\n"
              "stopped, or waits for something other than leases."),
        field("stopped", &T::stopped, "If so it keeps its place, but others pass it."),
    };
};

}  // namespace mrcudapy::detail
