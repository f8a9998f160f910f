#include "base/identifiers.hpp"

#include <array>
#include <cstdio>

#include "base/text.hpp"

namespace mrcudapy::detail {
namespace {
constexpr std::string_view hex = "0123456789abcdef";
}

std::string format_uuid(std::span<const char, 16> bytes, bool mig) {
    std::string out = mig ? "MIG-" : "GPU-";
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) out += '-';
        const auto byte = static_cast<unsigned char>(bytes[i]);
        out += {hex[byte >> 4U], hex[byte & 15U]};
    }
    return out;
}

bool looks_like_uuid(std::string_view text) {
    return text.starts_with("GPU-") || text.starts_with("MIG-");
}

std::size_t uuid_marker_size(std::string_view text) {
    const std::string head = lower(text.substr(0, 4));
    return head == "gpu-" || head == "mig-" ? head.size() : 0;
}

std::string with_uuid_marker(const std::string& uuid) {
    return uuid_marker_size(uuid) == 0 && uuid_digits(uuid).size() == 32 ? "GPU-" + uuid : uuid;
}

std::string uuid_digits(std::string_view text) {
    std::string digits = lower(text.substr(uuid_marker_size(text)));
    std::erase(digits, '-');
    if (digits.size() > 32 || digits.find_first_not_of(hex) != std::string::npos) return {};
    return digits;
}

std::optional<std::string> normal_pci_address(std::string_view text) {
    auto parts = split(text, ':');
    if (parts.size() == 2) parts.insert(parts.begin(), "0");
    if (parts.size() != 3) return std::nullopt;
    const auto slot = split(parts[2], '.');
    const auto domain = parse_unsigned(parts[0], 16);
    const auto bus = parse_unsigned(parts[1], 16);
    const auto device = parse_unsigned(slot[0], 16);
    const auto function = parse_unsigned(slot.size() > 1 ? slot[1] : "0", 16);
    if (slot.size() > 2 || !domain || !bus || !device || !function) return std::nullopt;
    if (*domain > 0xFFFFFFFF || *bus > 0xFF || *device > 0x1F || *function > 7) return std::nullopt;
    std::array<char, 24> out{};
    std::snprintf(out.data(), out.size(), "%04X:%02X:%02X.%X", static_cast<unsigned>(*domain),
                  static_cast<unsigned>(*bus), static_cast<unsigned>(*device),
                  static_cast<unsigned>(*function));
    return out.data();
}

GpuName::GpuName(std::string_view text) {
    text = trim(text);
    if (text.starts_with("cuda:") && parse_unsigned(text.substr(5))) text.remove_prefix(5);
    // Longer runs of digits can only be meant as the start of a UUID.
    if (const auto number = parse_unsigned(text); number && text.size() <= 4) {
        ordinal_ = static_cast<int>(*number);
    } else if (!text.starts_with('-')) {
        address_ = normal_pci_address(text);
        // Without "GPU-", a short run before a dash is a range such as 0-3, and no UUID.
        if (uuid_marker_size(text) != 0 || text.find('-') >= 8) digits_ = uuid_digits(text);
    }
}

bool GpuName::matches(std::optional<int> ordinal, std::string_view uuid,
                      const std::optional<std::string>& pci_bus_id) const {
    if (ordinal_) return ordinal == ordinal_;
    if (address_) return pci_bus_id == address_;
    return !digits_.empty() && uuid_digits(uuid).starts_with(digits_);
}

}  // namespace mrcudapy::detail
