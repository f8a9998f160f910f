#pragma once

#include <memory>
#include <span>
#include <vector>

#include "memory/device_resources.hpp"
#include "mrcudapy/foreign_array.hpp"

// Keeps the owners of memory alive while queued work uses it. One thread, started on first need,
// looks every few milliseconds for those whose work has finished, and drops them.

namespace mrcudapy::detail {

/// With the context current. A caller that runs far ahead of the device would hoard the other
/// library's memory, so beyond the cache's default limit this waits for all but the stream's last
/// two launches. Of two calls for one stream, the higher `serial` has an event that covers both.
void keep_until(const SharedEvent& finished, std::uint64_t serial,
                std::span<const ForeignArray* const> arrays, DeviceResources& context);

/// Does that thread's work now, so that a caller who has waited finds its arrays free.
void release_finished();

/// Waits for some of the work that owners are kept for, and drops those. False if there is none.
bool wait_for_a_release();

/// Until the graph and all its instances have been destroyed, and have finished.
void keep_with_graph(cudaGraph_t graph, std::vector<std::shared_ptr<void>> owners);

}  // namespace mrcudapy::detail
