#include "os/helper_spawn.hpp"

#include <poll.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include "os/conversation.hpp"

namespace mrcudapy::detail {

void run_helpers(
    std::span<const HelperRequest> requests,
    const std::function<void(std::size_t, std::string_view)>& on_line,
    const std::function<void(std::size_t, const std::optional<HelperProblem>&)>& on_end) {
    std::map<std::size_t, Conversation> talks;
    for (const HelperRequest& request : requests) talks.emplace(talks.size(), request);
    for (Deadline clock{Seconds::max()}; !talks.empty(); check_interrupt()) {
        clock.wait_a_slice([&](Seconds slice) {
            std::vector<pollfd> sockets;
            for (const auto& [position, each] : talks) {
                sockets.push_back({each.descriptor(), POLLIN, 0});
                slice = std::clamp(each.left(clock), Seconds(0), slice);
            }
            return poll(sockets.data(), sockets.size(), static_cast<int>(slice.count() * 1e3) + 1) >
                   0;
        });
        for (auto& [position, each] : talks) {
            if (!each.ended)
                each.listen(clock, [&](std::string_view line) { on_line(position, line); });
            if (each.ended) on_end(position, each.problem);
        }
        std::erase_if(talks, [](const auto& each) { return each.second.ended; });
        if (!std::ranges::all_of(std::views::values(talks), &Conversation::waiting)) continue;
        for (auto& [position, each] : talks) each.go_on(clock);
    }
}

std::optional<HelperProblem> run_helper(const HelperRequest& request, const Reply& on_line) {
    std::optional<HelperProblem> problem;
    run_helpers(
        {&request, 1}, [&](std::size_t, std::string_view line) { on_line(line); },
        [&](std::size_t, const auto& why) { problem = why; });
    return problem;
}

}  // namespace mrcudapy::detail
