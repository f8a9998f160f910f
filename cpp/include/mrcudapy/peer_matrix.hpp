#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mrcudapy/device.hpp"
#include "mrcudapy/export.hpp"
#include "mrcudapy/peer_link.hpp"

namespace mrcudapy {

/// Which GPUs can reach which, and over what. An immutable value.
///
/// Every member speaks of positions in ordinals(). A pair is joined if it has access both ways.
class MRCUDAPY_API PeerMatrix {
public:
    using Group = std::vector<int>;
    using LabelRows = std::vector<std::vector<std::optional<std::string>>>;
    static constexpr int max_size = 1024;

    /// Over all visible devices. Cost: describe.
    PeerMatrix();
    /// Cost: describe.
    explicit PeerMatrix(const std::vector<Device>& devices);
    /// From `ordinals.size()` squared links, row by row. Needs no GPU.
    PeerMatrix(std::vector<int> ordinals, std::vector<PeerLink> links);
    /// From N x N of 0 or 1 (the diagonal is ignored) and N x N labels. Needs no GPU.
    static PeerMatrix from_rows(const std::vector<std::vector<int>>& access,
                                const std::optional<LabelRows>& links = std::nullopt);

    int size() const noexcept { return static_cast<int>(ordinals_.size()); }
    const std::vector<int>& ordinals() const noexcept { return ordinals_; }
    /// Row by row.
    const std::vector<PeerLink>& links() const noexcept { return links_; }
    /// Throws std::out_of_range.
    const PeerLink& link(int accessor, int peer) const;
    bool operator()(int accessor, int peer) const { return link(accessor, peer).access; }
    std::vector<std::vector<bool>> tolist() const;
    /// The matrix over `positions`, in that order.
    PeerMatrix subset(const Group& positions) const;

    /// The number of joined pairs.
    int pair_count() const;
    /// Connected components, sorted. A lone GPU is an island.
    std::vector<Group> islands() const;
    /// Maximal groups in which every pair is joined, sorted. Throws std::length_error after
    /// 100,000 steps of search; real machines take a few hundred.
    std::vector<Group> cliques() const;
    /// The `size` positions with the strongest weakest link, then the strongest sum, then the
    /// lowest positions. Exact up to 20 GPUs; above that, the best found in a bounded search.
    Group best_group(int size) const;

    bool operator==(const PeerMatrix&) const = default;

private:
    std::vector<int> ordinals_;
    std::vector<PeerLink> links_;
};

}  // namespace mrcudapy
