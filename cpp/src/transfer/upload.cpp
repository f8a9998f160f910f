#include <algorithm>

#include "base/text.hpp"
#include "memory/addresses.hpp"
#include "memory/dtype_kinds.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/options.hpp"
#include "transfer/staged_upload.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// Below this, widening or rearranging on the host is quicker than launching a kernel.
constexpr std::size_t min_bytes_for_kernel = 128 << 10;
/// Of device memory, where pinned data lands before the kernel moves it.
constexpr std::size_t max_scratch_bytes = 16 << 20;

ElementType target_type(const ElementType& source, std::optional<DType> asked) {
    if (asked) return asked == source.dtype() ? source : *asked;
    if (source.dtype() == DType::float64) return Options::current().default_float();
    return source.dtype() == DType::int64 ? Options::current().default_int() : source;
}

void require_conversion(const ElementType& from, const ElementType& to) {
    if (from.matches(to)) return;
    if (from.dtype() == to.dtype()) refuse_types(to, from);
    const bool stored = !is_converted(from.dtype()) || !is_converted(to.dtype());
    if (!stored && (!has_kind(from.dtype(), "c") || has_kind(to.dtype(), "c"))) return;
    throw TypeError(cat("cannot convert ", from.name(), " to ", to.name(), ": ",
                        stored ? "records and float8 types are only stored"
                               : "that would lose the imaginary part"));
}

/// Pinned memory goes straight over the link.
void upload_pinned(const DeviceSide& to, const UploadPlan& plan,
                   const std::shared_ptr<void>& owner) {
    const std::size_t size = plan.wire_size();
    const std::int64_t step = plan.needs_kernel()
                                  ? std::min<std::int64_t>(plan.count(), max_scratch_bytes / size)
                                  : plan.count();
    std::optional<Buffer> scratch;
    if (plan.needs_kernel()) scratch.emplace(to.active(), step * size, to.stream());
    std::byte* landing = scratch ? scratch->block.data : to.data();
    to.run_queued(plan.data(), owner, scratch ? &*scratch : nullptr, [&](cudaStream_t stream) {
        for (std::int64_t first = 0; first < plan.count(); first += step) {
            const Piece piece{first, std::min(step, plan.count() - first)};
            to.must(cudaMemcpyAsync(landing,
                                    static_cast<const std::byte*>(plan.data()) + (first * size),
                                    piece.count * size, cudaMemcpyDefault, stream));
            if (scratch) plan.place(landing, piece, to.data(), stream);
        }
    });
}

void upload_plain(const DeviceSide& to, const HostView& source, DType target) {
    const bool aligned = reinterpret_cast<std::uintptr_t>(to.data()) % dtype_info(target).size == 0;
    const UploadPlan plan(source, target,
                          aligned && (!to.waits() || to.nbytes() >= min_bytes_for_kernel));
    const bool as_it_is = plan.packed() && !plan.converts_on_host();
    const bool pinned = is_pinned(source.data, as_it_is ? plan.count() * plan.host_size() : 1);
    if (as_it_is && pinned) return upload_pinned(to, plan, source.owner);
    if (!to.waits()) {
        if (!pinned) to.refuse_not_to_wait("pinned memory, such as pinned_empty()'s");
        if (!plan.packed())
            to.refuse_not_to_wait(
                "an array with no gaps or reversed axes, in this machine's byte order");
        to.refuse_not_to_wait(cat("no conversion on the host, and ", dtype_info(source.dtype).name,
                                  " to ", dtype_info(target).name, " is one. Pass its own dtype"));
    }
    if (pinned) to.wait_for_named_stream();  // Which may still be writing the source.

    const BufferLock lock = to.take_turn();
    const std::int64_t end = upload_staged(to, plan);
    if (end == plan.count()) return;
    if (!plan.rearranges()) plan.refuse(end);
    const UploadPlan in_order(source, target, false);  // To name the first in C order.
    if (const std::int64_t first = upload_staged(to, in_order); first < plan.count())
        in_order.refuse(first);
}

}  // namespace

void upload(const HostView& array, const AnyArray& out, Stream stream, bool wait) {
    const ElementType from = array.element_type();
    const ElementType type = out.element_type();
    require_conversion(from, type);
    require_shape(out.shape(), array.shape);
    if (out.theirs() != nullptr && out.theirs()->read_only)
        throw std::invalid_argument("out is read-only");
    const DeviceSide to(out, stream, wait, "upload");
    const DType plain = plain_dtype(from, to.data());
    const HostView source = as_plain(array, plain);
    if (to.nbytes() > 0)
        upload_plain(to, source,
                     plain == from.dtype() ? type.dtype() : plain_dtype(type, to.data()));
}

DeviceArray upload(const HostView& array, const std::optional<Device>& device,
                   std::optional<DType> dtype, Stream stream, bool wait) {
    const ElementType type = target_type(array.element_type(), dtype);
    require_conversion(array.element_type(), type);
    const ActiveContext active(choose_device(device, stream));
    const DeviceArray out = new_array(active, array.shape, type, stream);
    upload(array, out, stream, wait);
    return out;
}

}  // namespace mrcudapy
