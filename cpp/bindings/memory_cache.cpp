#include "mrcudapy/memory_cache.hpp"

#include "support/classes.hpp"
#include "topics.hpp"

template <>
struct mrcudapy::detail::Fields<mrcudapy::MemoryCacheInfo> {
    static constexpr std::tuple list{
        field("cached", &MemoryCacheInfo::cached,
              "Bytes of dropped arrays that are kept for new ones."),
        field("limit", &MemoryCacheInfo::limit, "The most that is kept."),
    };
};

namespace mrcudapy::bindings {

namespace {

std::optional<std::uint64_t> limit_from(const std::optional<Integer>& nbytes) {
    return nbytes ? std::optional(nbytes->as<std::uint64_t>("nbytes")) : std::nullopt;
}

}  // namespace

void bind_memory_cache(py::module_& module) {
    bind_record<MemoryCacheInfo>(module, "MemoryCacheInfo", "One device's cache of memory.");
    module.def(
        "memory_cache_info",
        [](const std::optional<DeviceLike>& device) { return memory_cache_info(resolve(device)); },
        "device"_a = py::none(), Released(),
        "What the cache of `device`, or the current one, holds. Cost: describe.");
    module.def(
        "set_memory_cache_limit",
        [](const std::optional<Integer>& nbytes) { set_memory_cache_limit(limit_from(nbytes)); },
        "nbytes"_a, Released(),
        "Set every device's limit, and free what is over it. Cost: use.\n\n"
        "None restores the default: an eighth of the device, and at most 4 GiB.");
    module.def(
        "set_pinned_memory_limit",
        [](const std::optional<Integer>& nbytes) { set_pinned_memory_limit(limit_from(nbytes)); },
        "nbytes"_a, Released(),
        "Set the most that our pinned arrays, live and cached, may hold together. Cost: use.\n\n"
        "None restores the default: half of the memory that this process may use.");
    module.def("release_cached_memory", release_cached_memory, Released(),
               "Free unused device blocks and pinned memory, and return the device bytes freed. "
               "Cost: use.");
}

}  // namespace mrcudapy::bindings
