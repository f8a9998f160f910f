// PeerMatrix as a graph whose edges are the pairs with access both ways.

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "base/text.hpp"
#include "mrcudapy/peer_matrix.hpp"

namespace mrcudapy {
namespace {

using Group = PeerMatrix::Group;

bool joined(const PeerMatrix& matrix, int a, int b) { return matrix(a, b) && matrix(b, a); }

/// Bron-Kerbosch with a pivot.
class CliqueSearch {
public:
    explicit CliqueSearch(const PeerMatrix& matrix) : edges_(matrix.size()) {
        for (int a = 0; a < matrix.size(); ++a) {
            for (int b = 0; b < matrix.size(); ++b)
                edges_[a].push_back(joined(matrix, a, b) ? 1 : 0);
        }
    }

    std::vector<Group> run() && {
        Group all(edges_.size());
        std::iota(all.begin(), all.end(), 0);
        if (!all.empty()) extend(all, {});
        for (Group& clique : found_) std::ranges::sort(clique);
        std::ranges::sort(found_);
        return std::move(found_);
    }

private:
    static constexpr int max_steps = 100'000;

    Group neighbours(int vertex, const Group& among) const {
        Group kept;
        std::ranges::copy_if(among, std::back_inserter(kept),
                             [&](int other) { return edges_[vertex][other] != 0; });
        return kept;
    }

    int choose_pivot(const Group& open, const Group& closed) const {
        int pivot = open.front();
        int most = -1;
        for (const Group* group : {&closed, &open}) {
            for (const int vertex : *group) {
                int degree = 0;
                for (const int other : open) degree += edges_[vertex][other];
                if (degree > most) std::tie(most, pivot) = std::pair(degree, vertex);
                if (most + 1 >= std::ssize(open)) return pivot;
            }
        }
        return pivot;
    }

    void extend(Group open, Group closed) {
        if (++steps_ > max_steps) {
            throw std::length_error(detail::cat("this matrix has too many cliques to list in ",
                                                max_steps,
                                                " steps; use islands() or best_group()"));
        }
        if (open.empty()) {
            if (closed.empty()) found_.push_back(chosen_);
            return;
        }
        const int pivot = choose_pivot(open, closed);
        for (const int vertex : Group(open)) {
            if (edges_[pivot][vertex] != 0) continue;
            chosen_.push_back(vertex);
            extend(neighbours(vertex, open), neighbours(vertex, closed));
            chosen_.pop_back();
            std::erase(open, vertex);
            closed.push_back(vertex);
        }
    }

    std::vector<std::vector<std::uint8_t>> edges_;
    Group chosen_;
    std::vector<Group> found_;
    int steps_ = 0;
};

}  // namespace

int PeerMatrix::pair_count() const {
    int count = 0;
    for (int a = 0; a < size(); ++a) {
        for (int b = 0; b < a; ++b) count += joined(*this, a, b) ? 1 : 0;
    }
    return count;
}

std::vector<Group> PeerMatrix::islands() const {
    std::vector<Group> all;
    std::vector<bool> seen(ordinals_.size());
    for (int start = 0; start < size(); ++start) {
        if (seen[start]) continue;
        seen[start] = true;
        Group island{start};
        for (std::size_t next = 0; next < island.size(); ++next) {
            for (int other = 0; other < size(); ++other) {
                if (seen[other] || !joined(*this, island[next], other)) continue;
                seen[other] = true;
                island.push_back(other);
            }
        }
        std::ranges::sort(island);
        all.push_back(std::move(island));
    }
    return all;
}

std::vector<Group> PeerMatrix::cliques() const { return CliqueSearch(*this).run(); }

}  // namespace mrcudapy
