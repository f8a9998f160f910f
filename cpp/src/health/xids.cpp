#include "health/xids.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Known {
    int code;
    std::string_view name;
    std::string_view blame;
};

constexpr std::string_view hardware = "hardware";
constexpr std::string_view program = "program";

// The numbers are those of the open kernel module's nverror.h.
constexpr auto catalogue = std::to_array<Known>({
    {13, "graphics engine exception", program},
    {31, "memory page fault", program},
    {32, "corrupt command stream", ""},
    {43, "channel stopped", program},
    {45, "preemptive cleanup", program},
    {48, "double-bit ECC error", hardware},
    {62, "microcontroller halt", ""},
    {63, "memory row or page set aside", ""},
    {64, "failure to set memory aside", hardware},
    {68, "video decoder exception", program},
    {74, "NVLink error", hardware},
    {79, "fallen off the bus", hardware},
    {92, "many single-bit ECC errors", ""},
    {94, "contained memory error", hardware},
    {95, "uncontained memory error", hardware},
    {109, "context switch timeout", program},
    {119, "GSP timeout", hardware},
    {120, "GSP error", hardware},
    {121, "C2C link error", ""},
    {140, "unrecovered ECC error", hardware},
    {143, "initialization error", ""},
    {144, "NVLink SAW error", ""},
    {145, "NVLink RLW error", ""},
    {146, "NVLink TLW error", ""},
    {147, "NVLink TREX error", ""},
    {148, "NVLink NVLPW error", ""},
    {149, "NVLink NETIR error", ""},
    {150, "NVLink MSE error", ""},
    {154, "recovery action changed", ""},
});

std::optional<std::string_view> look_up(int code, std::string_view Known::* member) {
    const auto* found = std::ranges::find(catalogue, code, &Known::code);
    if (found == catalogue.end() || (found->*member).empty()) return std::nullopt;
    return found->*member;
}

}  // namespace

std::optional<std::string_view> Xid::name() const { return look_up(code, &Known::name); }
std::optional<std::string_view> Xid::blame() const { return look_up(code, &Known::blame); }

std::string detail::xid_text(const std::vector<Xid>& xids) {
    std::vector<std::string> parts;
    for (const Xid& xid : xids) {
        std::string& text = parts.emplace_back(
            cat("Xid ", xid.code, " (", xid.name().value_or("not one that we know")));
        if (const auto blame = xid.blame()) text += cat(", which points to the ", *blame);
        text += ')';
        if (xid.age_s)
            text += *xid.age_s < 7200 ? cat(" ", fixed(*xid.age_s / 60, 0), " min ago")
                                      : cat(" ", fixed(*xid.age_s / 3600, 0), " h ago");
        if (xid.message && !xid.message->empty()) text += ": " + in_quotes(*xid.message);
    }
    return join(parts, "; ");
}

}  // namespace mrcudapy
