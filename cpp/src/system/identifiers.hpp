#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mrcudapy::detail {

/// "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", or "MIG-..." for a slice.
std::string format_uuid(std::span<const char, 16> bytes, bool mig);

/// The lower-case hexadecimal digits of a UUID or a prefix of one, with or without "GPU-" or
/// "MIG-". Empty if `text` is neither.
std::string uuid_digits(std::string_view text);

/// CUDA's spelling ("0000:3B:00.0") of [domain:]bus:device[.function].
std::optional<std::string> normal_pci_address(std::string_view text);

}  // namespace mrcudapy::detail
