// PeerMatrix as a value: building, checking and reading it.

#include "mrcudapy/peer_matrix.hpp"

#include <numeric>
#include <set>
#include <stdexcept>

#include "base/text.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

void require_size(std::size_t size) {
    if (size > PeerMatrix::max_size) {
        throw std::invalid_argument(
            cat("a peer matrix holds at most ", PeerMatrix::max_size, " GPUs, not ", size));
    }
}

template <class Rows>
void require_square(std::string_view name, const Rows& rows, std::size_t size) {
    if (rows.size() != size) {
        throw std::invalid_argument(
            cat(name, " has ", counted(rows.size(), "row"), ", but access has ", size));
    }
    for (std::size_t row = 0; row < size; ++row) {
        if (rows[row].size() != size) {
            throw std::invalid_argument(cat(name, " must be ", size, " x ", size, ", but row ", row,
                                            " has ", counted(rows[row].size(), "value")));
        }
    }
}

}  // namespace

PeerMatrix::PeerMatrix(std::vector<int> ordinals, std::vector<PeerLink> links)
    : ordinals_(std::move(ordinals)), links_(std::move(links)) {
    const std::size_t count = ordinals_.size();
    require_size(count);
    if (links_.size() != count * count) {
        throw std::invalid_argument(
            cat(counted(count, "GPU"), " need ", count * count, " links, not ", links_.size()));
    }
    std::set<int> seen;
    for (const int ordinal : ordinals_) {
        if (!seen.insert(ordinal).second) {
            throw std::invalid_argument(cat("device ", ordinal, " is listed twice"));
        }
    }
    for (std::size_t row = 0; row < count; ++row) {
        for (std::size_t column = 0; column < count; ++column) {
            PeerLink& cell = links_[(row * count) + column];
            if (cell.path && (cell.path == LinkPath::self) != (row == column)) {
                throw std::invalid_argument(cat("links[", row, "][", column, "] is ",
                                                cell.label().value_or(""),
                                                ", but X belongs on the diagonal, and only there"));
            }
            if (row == column) cell = {.path = LinkPath::self, .nvlink_count = 0};
        }
    }
}

PeerMatrix PeerMatrix::from_rows(const std::vector<std::vector<int>>& access,
                                 const std::optional<LabelRows>& links) {
    const std::size_t count = access.size();
    require_size(count);
    require_square("access", access, count);
    if (links) require_square("links", *links, count);
    std::vector<PeerLink> cells(count * count);
    for (std::size_t row = 0; row < count; ++row) {
        for (std::size_t column = 0; column < count; ++column) {
            const auto place = [&] { return cat("[", row, "][", column, "]"); };
            const int value = access[row][column];
            if (value != 0 && value != 1) {
                throw std::invalid_argument(cat("access", place(), " must be 0 or 1, not ", value));
            }
            PeerLink& cell = cells[(row * count) + column];
            cell.access = value == 1;
            if (!links) continue;
            try {
                if (const auto& label = (*links)[row][column]) cell.set_label(*label);
            } catch (const std::invalid_argument& error) {
                throw std::invalid_argument(cat("links", place(), ": ", error.what()));
            }
        }
    }
    std::vector<int> ordinals(count);
    std::iota(ordinals.begin(), ordinals.end(), 0);
    return {std::move(ordinals), std::move(cells)};
}

const PeerLink& PeerMatrix::link(int accessor, int peer) const {
    for (const int position : {accessor, peer}) {
        if (position < 0 || position >= size()) {
            throw std::out_of_range(
                cat("position ", position, " is outside a matrix of ", counted(size(), "GPU")));
        }
    }
    return links_[(accessor * ordinals_.size()) + peer];
}

std::vector<std::vector<bool>> PeerMatrix::tolist() const {
    std::vector<std::vector<bool>> rows(ordinals_.size());
    for (int row = 0; row < size(); ++row) {
        for (int column = 0; column < size(); ++column) rows[row].push_back((*this)(row, column));
    }
    return rows;
}

PeerMatrix PeerMatrix::subset(const Group& positions) const {
    require_size(positions.size());
    std::vector<int> ordinals;
    std::vector<PeerLink> cells;
    for (const int row : positions) {
        for (const int column : positions) cells.push_back(link(row, column));
        ordinals.push_back(ordinals_[row]);
    }
    return {std::move(ordinals), std::move(cells)};
}

}  // namespace mrcudapy
