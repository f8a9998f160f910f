// PeerMatrix::best_group: greedy starts, then branch and bound.

#include "topology/best_group.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "base/text.hpp"

namespace mrcudapy {
namespace {

using Group = PeerMatrix::Group;
using Strength = std::int64_t;

constexpr Strength strongest = std::numeric_limits<Strength>::max();
constexpr int always_exact_up_to = 20;
/// Candidates that each of the two searches may examine on a larger matrix.
constexpr std::int64_t step_budget = 4'000'000;
constexpr int max_greedy_starts = 72;

/// A pair's value is its strength times this, plus 1 if it lies on one NUMA node. That decides only
/// between equal sums, in groups of up to 90.
constexpr Strength node_scale = 4096;

/// Unknown 0, SYS 1, NODE 2, PHB 3, PXB 4, PIX 5, NVn 5 + n. Access outweighs any sum of those.
Strength strength(const PeerLink& link) {
    Strength value = link.access ? Strength{1} << 28U : 0;
    if (link.path == LinkPath::nvlink)
        return value + 5 + std::clamp(link.nvlink_count.value_or(1), 1, 255);
    if (link.path) value += 1 + static_cast<int>(LinkPath::sys) - static_cast<int>(*link.path);
    return value;
}

struct Score {
    Strength weakest = strongest;
    Strength sum = 0;

    Score with(Score more) const { return {std::min(weakest, more.weakest), sum + more.sum}; }
    auto operator<=>(const Score&) const = default;
};

/// A GPU that could join the group, and what its links to the group would add.
struct Candidate {
    int position;
    Score links;
};

class GroupSearch {
public:
    GroupSearch(const PeerMatrix& matrix, int size, const std::vector<std::optional<int>>& nodes)
        : count_(matrix.size()), size_(size), pairs_(count_), top_sums_(count_), levels_(size + 1) {
        for (int a = 0; a < count_; ++a) {
            for (int b = 0; b < count_; ++b) {
                const Strength there = strength(matrix.link(a, b));
                const Strength both = std::min(there, strength(matrix.link(b, a)));
                const bool one_node = !nodes.empty() && nodes[a] && nodes[a] == nodes[b];
                pairs_[a].push_back(a == b ? 0 : (both * node_scale) + (one_node ? 1 : 0));
            }
            std::vector<Strength> sorted = pairs_[a];
            std::ranges::sort(sorted, std::greater{});
            top_sums_[a].resize(count_);
            std::exclusive_scan(sorted.begin(), sorted.end(), top_sums_[a].begin(), Strength{0});
            levels_[0].push_back({a, {}});
            twin_of_.push_back(first_twin(a));
        }
    }

    Group run() && {
        for (int start = 0; start < std::min(count_, max_greedy_starts); ++start) grow_from(start);
        for (const bool raise_weakest : {true, false}) {
            raising_ = raise_weakest;
            steps_left_ = count_ <= always_exact_up_to ? strongest : step_budget;
            extend({});
        }
        return std::move(best_);
    }

private:
    /// The lowest position whose links to all others equal `a`'s, so that either serves.
    int first_twin(int a) const {
        for (int b = 0; b < a; ++b) {
            bool same = twin_of_[b] == b;
            for (int c = 0; same && c < count_; ++c) {
                same = c == a || c == b || pairs_[a][c] == pairs_[b][c];
            }
            if (same) return b;
        }
        return a;
    }

    Candidate after(const Candidate& candidate, int added) const {
        const Strength link = pairs_[added][candidate.position];
        return {candidate.position, candidate.links.with({link / node_scale, link})};
    }

    void offer(const Group& group, Score score) {
        if (best_.empty() || score > best_score_ || (score == best_score_ && group < best_)) {
            best_ = group;
            best_score_ = score;
        }
    }

    void grow_from(int start) {
        std::vector<Candidate> open = levels_[0];
        Group group;
        Score score;
        for (auto next = open.begin() + start; std::ssize(group) < size_;
             next = std::ranges::max_element(open, {}, &Candidate::links)) {
            group.push_back(next->position);
            score = score.with(next->links);
            open.erase(next);
            for (Candidate& candidate : open) candidate = after(candidate, group.back());
        }
        std::ranges::sort(group);
        offer(group, score);
    }

    /// The weakest link worth keeping: first a stronger one than the best group's, then an equal.
    Strength threshold() const { return best_score_.weakest + (raising_ ? 1 : 0); }

    /// No choice of `wanted` more from `open` adds more than this to the sum.
    Strength sum_bound(const std::vector<Candidate>& open, int wanted) {
        gains_.clear();
        for (const Candidate& candidate : open) {
            gains_.push_back((2 * candidate.links.sum) + top_sums_[candidate.position][wanted - 1]);
        }
        const auto cut = gains_.begin() + wanted;
        std::nth_element(gains_.begin(), cut - 1, gains_.end(), std::greater{});
        return std::accumulate(gains_.begin(), cut, Strength{0}) / 2;
    }

    void extend(Score score) {
        const int wanted = size_ - static_cast<int>(chosen_.size());
        if (wanted == 0) return offer(chosen_, score);
        std::vector<Candidate>& open = levels_[chosen_.size()];
        if (std::ssize(open) < wanted) return;
        if (!raising_) {
            const Strength bound = score.sum + sum_bound(open, wanted);
            if (bound < best_score_.sum || (bound == best_score_.sum && chosen_ > best_)) return;
        }
        std::vector<Candidate>& next = levels_[chosen_.size() + 1];
        // Once a GPU has been passed over, its twins could only tie from a higher position.
        std::vector<bool> passed(count_);
        for (auto at = open.begin(); open.end() - at >= wanted; ++at) {
            if (score.weakest < threshold() || steps_left_ <= 0) return;
            if (passed[twin_of_[at->position]]) continue;
            steps_left_ -= open.end() - at;
            next.clear();
            for (auto other = at + 1; other != open.end(); ++other) {
                const Candidate moved = after(*other, at->position);
                if (moved.links.weakest >= threshold() && !passed[twin_of_[moved.position]]) {
                    next.push_back(moved);
                }
            }
            chosen_.push_back(at->position);
            extend(score.with(at->links));
            chosen_.pop_back();
            passed[twin_of_[at->position]] = true;
        }
    }

    int count_;
    int size_;
    std::vector<std::vector<Strength>> pairs_;
    /// [a][k] is the sum of a's k strongest links.
    std::vector<std::vector<Strength>> top_sums_;
    /// The candidates at each depth of the search.
    std::vector<std::vector<Candidate>> levels_;
    std::vector<int> twin_of_;
    std::vector<Strength> gains_;
    Group chosen_;
    Group best_;
    Score best_score_;
    bool raising_ = true;
    std::int64_t steps_left_ = 0;
};

}  // namespace

Group detail::best_group_on_nodes(const PeerMatrix& matrix, int size,
                                  const std::vector<std::optional<int>>& nodes) {
    return size == 1 ? Group{0} : GroupSearch(matrix, size, nodes).run();
}

Group PeerMatrix::best_group(int size) const {
    if (size < 1 || size > this->size()) {
        throw std::invalid_argument(detail::cat("cannot choose a group of size ", size, " from ",
                                                detail::counted(this->size(), "GPU")));
    }
    return detail::best_group_on_nodes(*this, size, {});
}

}  // namespace mrcudapy
