#include "probe/verify_job.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "base/text.hpp"
#include "driver/runtime.hpp"
#include "mrcudapy/device_array.hpp"
#include "probe/memory_limit.hpp"
#include "probe/timed_stream.hpp"
#include "snapshot/json_writer.hpp"

namespace mrcudapy::detail {
namespace {

using enum PeerVerdict;

/// One GPU's bench and buffers.
struct Side : TimedStream {
    explicit Side(const Device& gpu)
        : TimedStream(gpu),
          count(std::clamp<std::uint64_t>(
              std::min(gpu.memory_info().free, probe_memory_limit()) / 32, 1024, 32U << 20U)),
          array(DeviceArray::empty({2, count}, DType::uint32, gpu)),
          source(static_cast<unsigned*>(array.ptr())),
          target(source + count) {}

    unsigned count;
    DeviceArray array;
    unsigned* source;
    unsigned* target;
};

/// Has `accessor` run `move`, which must carry `from`'s source into `to`'s target. Each side
/// writes and checks its own memory, and the target starts out wrong in every word.
bool arrives(const Side& accessor, const Side& from, const Side& to,
             const std::function<void(unsigned)>& move) {
    const unsigned count = std::min(from.count, to.count);
    const unsigned seed = fresh_seed();
    from.fill(from.source, count, seed);
    to.fill(to.target, count, fresh_seed());
    const DeviceGuard guard(accessor.device());
    move(count);
    accessor.finish();
    return to.matches(to.target, count, seed);
}

PeerStep check_copies(const Side& from, const Side& to) {
    constexpr int tiny_copies = 20;
    const auto copy = [&](unsigned count) {
        from.must(cudaMemcpyPeerAsync(to.target, to.device().ordinal(), from.source,
                                      from.device().ordinal(), std::size_t{4} * count,
                                      from.stream()));
    };
    if (!arrives(from, from, to, copy)) return {corrupt};
    const unsigned count = std::min(from.count, to.count);
    const Figure bandwidth = from.rate(4.0 * count / 1e9, [&] { copy(count); });
    const Figure per_microsecond = from.rate(tiny_copies / 1e6, [&] {
        for (int i = 0; i < tiny_copies; ++i) copy(1);
    });
    // Again, or a link that died after its first copy would pass, and look fast.
    if (!arrives(from, from, to, copy)) return {corrupt};
    return {ok, bandwidth.median, 1 / per_microsecond.median};
}

PeerStep check_kernel(const Side& accessor, const Side& from, const Side& to) {
    const auto copy = [&](unsigned count) {
        static const BuiltinKernel kernel("probe", "copy_words");
        kernel.launch(blocks_for(count), block_size, accessor.stream(), from.source, to.target,
                      count);
    };
    return {arrives(accessor, from, to, copy) ? ok : corrupt};
}

PeerStep run_step(int kind, const Side& accessor, const Side& peer) {
    const bool same = &accessor == &peer;
    const bool direct = accessor.device().can_access_peer(peer.device());
    if (kind != 0 && !same && !direct) return {unsupported};
    // One peer at a time, so that the limit of 8 is never near.
    if (direct) accessor.device().enable_peer_access(peer.device());
    const PeerStep step = kind == 0   ? check_copies(accessor, peer)
                          : kind == 1 ? check_kernel(accessor, peer, accessor)
                                      : check_kernel(accessor, accessor, peer);
    if (direct) accessor.device().disable_peer_access(peer.device());
    return step;
}

}  // namespace

void serve_verify(std::string_view argument, const Reply& reply) {
    const auto numbers = split(argument, ',');
    const auto count = static_cast<int>(parse_unsigned(numbers.front()).value());
    runtime();
    reply("ready");
    // Left to the process's end: freeing can hang on a bad link.
    auto& sides = *new std::map<int, Side>;
    const auto side = [&](int position) -> const Side& {
        return sides.try_emplace(position, Device(position)).first->second;
    };
    for (const std::string_view number : std::span(numbers).subspan(1)) {
        const auto step = static_cast<int>(parse_unsigned(number).value());
        const int pair = step / steps_per_pair;
        reply(to_line(run_step(step % steps_per_pair, side(pair / count), side(pair % count))));
    }
}

const Type& describe(Of<PeerStep>) {
    using enum Privacy;
    using T = PeerStep;
    static constexpr Field fields[] = {
        field<&T::verdict>("verdict", kept),
        field<&T::bandwidth_gb_s>("bandwidth_gb_s", kept),
        field<&T::latency_us>("latency_us", kept),
    };
    return record<fields>;
}

}  // namespace mrcudapy::detail
