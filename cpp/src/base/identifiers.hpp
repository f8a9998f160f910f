#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mrcudapy::detail {

/// "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", or "MIG-..." for a slice.
std::string format_uuid(std::span<const char, 16> bytes, bool mig);

/// Whether `text` starts with "GPU-" or "MIG-", in capitals, as CUDA requires of a mask.
bool looks_like_uuid(std::string_view text);

/// The length of the "GPU-" or "MIG-" that starts `text`, in any case; 0 if there is none.
std::size_t uuid_marker_size(std::string_view text);

/// Jetson's NVML leaves out the "GPU-" that CUDA needs. This puts it back.
std::string with_uuid_marker(const std::string& uuid);

/// The lower-case hexadecimal digits of a UUID or a prefix of one, with or without "GPU-" or
/// "MIG-". Empty if `text` is neither.
std::string uuid_digits(std::string_view text);

/// CUDA's spelling ("0000:3B:00.0") of [domain:]bus:device[.function].
std::optional<std::string> normal_pci_address(std::string_view text);

/// How a user names a GPU: an ordinal, a UUID, a prefix of one, or a PCI address.
class GpuName {
public:
    explicit GpuName(std::string_view text);

    std::optional<int> ordinal() const { return ordinal_; }
    bool matches(std::optional<int> ordinal, std::string_view uuid,
                 const std::optional<std::string>& pci_bus_id) const;

private:
    std::optional<int> ordinal_;
    std::optional<std::string> address_;
    std::string digits_;
};

}  // namespace mrcudapy::detail
