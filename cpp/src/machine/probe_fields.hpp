#pragma once

#include <array>

#include "base/fields.hpp"
#include "mrcudapy/measurement.hpp"
#include "mrcudapy/peer_report.hpp"

// The probes' results, which snapshots can hold. The rule of machine_fields.hpp applies.

namespace mrcudapy::detail {

template <>
struct Fields<Figure> {
    static constexpr std::tuple list{
        field("median", &Figure::median, "The median sample."),
        field("low", &Figure::low, "The lowest sample."),
        field("high", &Figure::high, "The highest sample."),
        field("peak", &Figure::peak, "What the hardware could reach in theory, if that is known."),
    };
};

template <>
struct Fields<Measurement> {
    using T = Measurement;
    static constexpr std::tuple list{
        field("uuid", &T::uuid, "The GPU."),
        field("upload_gb_s", &T::upload_gb_s, "From pinned host memory."),
        field("download_gb_s", &T::download_gb_s, "To pinned host memory."),
        field("memory_gb_s", &T::memory_gb_s, "A copy within the device, read plus written."),
        field("fp32_tflops", &T::fp32_tflops, "Fused multiply-adds, without tensor cores."),
        field("fp64_tflops", &T::fp64_tflops, "The same in double precision."),
        field("launch_latency_us", &T::launch_latency_us, "Launching an empty kernel and waiting."),
        field("notes", &T::notes, "Why the figures may be low."),
        added_field("simulated", &T::simulated, "True if the simulator gave it, and no hardware."),
    };
};

template <>
struct EnumNames<PeerVerdict> {
    using enum PeerVerdict;
    static constexpr auto list = std::to_array<EnumName<PeerVerdict>>({
        {ok, "ok"},
        {unsupported, "unsupported"},
        {failed, "failed"},
        {timed_out, "timed_out"},
        {corrupt, "corrupt"},
        {unknown, "unknown", "failed"},
    });
};

template <>
struct Fields<PeerCheck> {
    using T = PeerCheck;
    static constexpr std::tuple list{
        field("accessor", &T::accessor, "A position in the report's `uuids`."),
        field("peer", &T::peer, "Another, or the same."),
        field("copy", &T::copy,
              "A copy to the peer. Without peer access it goes through the host."),
        field("kernel_read", &T::kernel_read, "A kernel reading the peer's memory."),
        field("kernel_write", &T::kernel_write, "A kernel writing it."),
        field("bandwidth_gb_s", &T::bandwidth_gb_s, "Of large copies, if they were right."),
        field("latency_us", &T::latency_us, "Of tiny copies."),
        field("problems", &T::problems, "For each fault: what was seen, and what to try."),
    };
};

template <>
struct Fields<PeerReport> {
    static constexpr std::tuple list{
        field("uuids", &PeerReport::uuids, "The GPUs, by position."),
        field("checks", &PeerReport::checks, "Row by row, each GPU against itself included."),
        added_field("simulated", &PeerReport::simulated,
                    "True if the simulator gave it, and no hardware."),
    };
};

}  // namespace mrcudapy::detail
