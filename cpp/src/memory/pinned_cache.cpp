#include "memory/pinned_cache.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <list>
#include <mutex>

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "memory/keep_alive.hpp"
#include "memory/release_scope.hpp"
#include "os/cgroup.hpp"

namespace mrcudapy::detail {

namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20U;
constexpr std::uint64_t max_cached_bytes = std::uint64_t{4} << 30U;
constexpr std::size_t max_cached_blocks = 1024;

/// Negative for the default.
std::atomic<std::int64_t> chosen_pinned_limit{-1};

std::uint64_t pinned_limit() {
    static const std::uint64_t half = memory_allowance() / 2;
    const std::int64_t chosen = chosen_pinned_limit;
    return chosen >= 0 ? chosen : half;
}

struct Mapping {
    void* data;
    std::size_t size;
    const DeviceResources* context;
};

void unpin(const std::list<Mapping>& mappings) {
    for (const Mapping& each : mappings) {
        const ActiveContext active(each.context->device);
        if (&*active == each.context) cudaHostUnregister(each.data);
        munmap(each.data, each.size);
    }
}

class PinnedCache {
public:
    static PinnedCache& get() {
        static PinnedCache& cache = *new PinnedCache;
        return cache;
    }

    std::optional<Mapping> reuse(const DeviceResources& context, std::size_t size) {
        const std::scoped_lock lock(mutex_);
        const auto found = std::ranges::find_if(cached_, [&](const Mapping& each) {
            return each.context == &context && each.size >= size && each.size <= size + (size / 4);
        });
        if (found == cached_.end() || live_bytes_ + found->size > pinned_limit())
            return std::nullopt;
        const Mapping mapping = *found;
        cached_.erase(found);
        cached_bytes_ -= mapping.size;
        live_bytes_ += mapping.size;
        return mapping;
    }

    bool has_room(std::size_t size) {
        const std::scoped_lock lock(mutex_);
        return live_bytes_ + size <= pinned_limit();
    }

    Mapping pin(const DeviceResources& context, std::size_t size, std::size_t asked) {
        const auto action = [&] {
            return here(cat("pin ", format_bytes(asked), " of host memory"));
        };
        if (const auto in_use = refuse_or_count(size)) {
            fail(cudaErrorMemoryAllocation, action(),
                 cat("It takes ", format_bytes(size), " in whole pages, ", format_bytes(*in_use),
                     " is in use, and the limit is ", format_bytes(pinned_limit()),
                     ". Drop pinned arrays, or call set_pinned_memory_limit()"));
        }
        unpin(evict(max_cached_bytes));
        void* data =
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        int code = cudaErrorMemoryAllocation;
        if (data != MAP_FAILED) {
            madvise(data, size, MADV_HUGEPAGE);
            code = cudaHostRegister(data, size, cudaHostRegisterPortable);
            if (code == cudaSuccess) return {data, size, &context};
            munmap(data, size);
        }
        const std::scoped_lock lock(mutex_);
        live_bytes_ -= size;
        fail(code, action(),
             code == cudaErrorMemoryAllocation ? "The host has no more to give" : "");
    }

    void put(const Mapping& mapping) {
        {
            const std::scoped_lock lock(mutex_);
            live_bytes_ -= mapping.size;
            cached_bytes_ += mapping.size;
            // One that cannot stay goes first, and so takes no others with it.
            cached_.insert(mapping.size > max_cached_bytes ? cached_.end() : cached_.begin(),
                           mapping);
        }
        if (const auto evicted = evict(max_cached_bytes); !evicted.empty())
            wait_unlocked([&] { unpin(evicted); });
    }

    /// The oldest, until the rest are within `keep` and the limit.
    std::list<Mapping> evict(std::uint64_t keep) {
        std::list<Mapping> evicted;
        const std::scoped_lock lock(mutex_);
        while (!cached_.empty() && (cached_bytes_ > keep || cached_.size() > max_cached_blocks ||
                                    live_bytes_ + cached_bytes_ > pinned_limit())) {
            cached_bytes_ -= cached_.back().size;
            evicted.splice(evicted.end(), cached_, std::prev(cached_.end()));
        }
        return evicted;
    }

private:
    /// What is in use, if `size` more would be too much.
    std::optional<std::uint64_t> refuse_or_count(std::size_t size) {
        const std::scoped_lock lock(mutex_);
        if (live_bytes_ + size > pinned_limit()) return live_bytes_;
        live_bytes_ += size;
        return std::nullopt;
    }

    std::mutex mutex_;
    /// Newest first.
    std::list<Mapping> cached_;
    std::uint64_t cached_bytes_ = 0;
    std::uint64_t live_bytes_ = 0;
};

}  // namespace

std::shared_ptr<void> take_pinned(const ActiveContext& active, std::size_t nbytes) {
    const std::size_t size = nbytes < huge_page ? std::bit_ceil(std::max<std::size_t>(nbytes, 4096))
                                                : (nbytes + huge_page - 1) / huge_page * huge_page;
    PinnedCache& cache = PinnedCache::get();
    std::optional<Mapping> found = cache.reuse(*active, size);
    if (!found) {
        release_finished();  // Transfers that have ended may still hold some.
        found = cache.reuse(*active, size);
    }
    while (!found && size <= pinned_limit() && !cache.has_room(size) && wait_for_a_release())
        found = cache.reuse(*active, size);
    const Mapping mapping = found ? *found : cache.pin(*active, size, nbytes);
    return {mapping.data, [mapping](void* /*data*/) {
                if (running_runtime() == nullptr) return;  // A fork may have copied a locked mutex.
                try {
                    PinnedCache::get().put(mapping);
                } catch (const std::exception&) {
                    return;  // The device is unusable, or the process is ending.
                }
            }};
}

void store_pinned_limit(std::optional<std::uint64_t> nbytes) {
    chosen_pinned_limit =
        nbytes ? static_cast<std::int64_t>(std::min<std::uint64_t>(*nbytes, INT64_MAX)) : -1;
    if (running_runtime() != nullptr) unpin(PinnedCache::get().evict(max_cached_bytes));
}

void release_cached_pinned() {
    if (running_runtime() != nullptr) unpin(PinnedCache::get().evict(0));
}

}  // namespace mrcudapy::detail
