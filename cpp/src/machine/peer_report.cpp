#include "mrcudapy/peer_report.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"

namespace mrcudapy {

bool PeerCheck::ok() const {
    return std::max({copy, kernel_read, kernel_write}) <= PeerVerdict::unsupported;
}

bool PeerReport::ok() const { return std::ranges::all_of(checks, &PeerCheck::ok); }

const PeerCheck& PeerReport::at(int accessor, int peer) const {
    for (const int position : {accessor, peer}) {
        if (position < 0 || position >= std::ssize(uuids)) {
            throw std::out_of_range(detail::cat("position ", position, " is outside a report on ",
                                                detail::counted(uuids.size(), "GPU")));
        }
    }
    return checks.at((accessor * uuids.size()) + peer);
}

}  // namespace mrcudapy
