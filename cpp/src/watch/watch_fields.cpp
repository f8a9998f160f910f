#include "watch/watch_fields.hpp"

namespace mrcudapy::detail {

using enum Privacy;

const Type& describe(Of<Blame>) {
    using enum Blame;
    static constexpr Word words[] = {
        {none, "none"}, {program, "program"}, {hardware, "hardware"}, {unknown, "unknown"}};
    return enumeration<words>;
}

const Type& describe(Of<GpuEvent>) {
    using T = GpuEvent;
    static constexpr Field fields[] = {
        field<&T::kind>("kind", kept, "'xid', or such as 'ecc_uncorrected'."),
        field<&T::xid>("xid", kept, "For an Xid, which one."),
        field<&T::count>("count", kept, "How often it came."),
        field<&T::first_s>("first_s", kept,
                           "When it first came, in seconds since the watch began."),
        field<&T::last_s>("last_s", kept, "When it last came."),
    };
    return record<fields>;
}

const Type& describe(Of<WatchedGpu>) {
    using T = WatchedGpu;
    static constexpr Field fields[] = {
        field<&T::uuid>("uuid", scrubbed, "The GPU."),
        field<&T::name>("name", scrubbed, "For people, such as 'GPU 0 (NVIDIA H100 80GB HBM3)'."),
        field<&T::events>("events", kept, "One for each kind. None if they could not be had."),
        field<&T::energy_j>("energy_j", kept, "By the whole card's own counter."),
        field<&T::peak_power_w>("peak_power_w", kept, "The highest sample."),
        field<&T::peak_temperature_c>("peak_temperature_c", kept, "The highest sample."),
        field<&T::peak_memory>("peak_memory", kept, "The most bytes in use, by all processes."),
        field<&T::held_back>("held_back", kept, "For how long its clocks were held down."),
        field<&T::shared>("shared", kept, "Whether a process outside the job was seen to use it."),
        field<&T::faulty>("faulty", kept, "Whether it is blamed, and so quarantined."),
        field<&T::quarantine_error>("quarantine_error", scrubbed,
                                    "Why that quarantine could not be written."),
        field<&T::self_test>("self_test", kept, "Run after a failure that could be either side's."),
    };
    return record<fields>;
}

const Type& describe(Of<WatchReport>) {
    using T = WatchReport;
    static constexpr Field fields[] = {
        field<&T::blame>("blame", kept, "Whose fault it was."),
        field<&T::evidence>("evidence", scrubbed, "The reasons for that blame, for people."),
        field<&T::findings>("findings", kept,
                            "What the health rules say of the changes, most severe first."),
        field<&T::unchecked>("unchecked", kept, "What could not be watched."),
        field<&T::gpus>("gpus", kept, "What was seen of each."),
        field<&T::seconds>("seconds", kept, "How long it watched."),
        field<&T::simulated>("simulated", kept, "True if the simulator gave it, and no hardware."),
    };
    return record<fields>;
}

}  // namespace mrcudapy::detail
