#include "base/deadline.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <thread>

#include "base/text.hpp"

namespace mrcudapy::detail {

void sleep_interruptibly(Seconds time) {
    for (const Deadline end(time); !end.passed(); check_interrupt()) {
        std::this_thread::sleep_for(std::min<Seconds>(end.left(), interrupt_interval));
    }
}

Deadline::Deadline(Seconds timeout) : timeout_(timeout) {
    if (std::isnan(timeout.count()) || timeout.count() < 0) {
        throw std::invalid_argument(
            cat("timeout must be 0 or more seconds, not ", fixed(timeout.count(), 1)));
    }
}

Seconds Deadline::left() const { return std::max(Seconds(0), timeout_ - spent()); }

}  // namespace mrcudapy::detail
