#include "driver/driver_messages.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.hpp"
#include "driver/finding_ids.hpp"

namespace mrcudapy::detail {
namespace {

struct Message {
    /// Any of these, with "|" between them. None spans two of the driver's lines.
    std::string_view phrases;
    const char* cause;
    const char* remedy;
    /// Whether such a line can be about what failed, and is not stale or about another card.
    bool (*applies)(const Evidence&) = nullptr;
    /// If it has one of its own.
    std::optional<FindingId> id;
};

bool module_is_absent(const Evidence& seen) { return !seen.kernel_module_version; }
bool uvm_is_absent(const Evidence& seen) { return seen.uvm_module_loaded == false; }

/// An old card for the screen is no reason to take the driver back for all the others.
bool has_only_that_model(const Evidence& seen) {
    const auto ids = seen.nvidia_pci_ids.value_or(std::vector<int>{});
    return seen.has_working_gpu != true &&
           std::ranges::adjacent_find(ids, std::not_equal_to{}) == ids.end();
}

/// The most telling are first. The last is a symptom of all the others.
constexpr auto known_messages = std::to_array<Message>({
    {" Legacy drivers", "the installed driver no longer supports this card", nullptr,
     has_only_that_model},
    {"requires use of the NVIDIA open kernel", "this GPU works only with the open kernel module",
     use_open_module, nullptr, FindingId("closed_module")},
    {"is not supported by open|only ready for use on Data Center",
     "the open kernel module does not support this card", use_closed_module, has_only_that_model},
    {"installed in this system is not supported by the",
     "the installed driver does not support this card",
     "Install a newer driver. For a vGPU, install the guest driver that goes with the host's."},
    {"is already bound to|probe routine was not called", "another kernel driver has taken the card",
     free_the_card},
    {"PCI I/O region assigned|request_mem_region failed|attempting to resize PCIe BARs",
     "the card was given no address space",
     "Turn on Above 4G Decoding in the firmware's setup, or boot with pci=realloc. For a virtual "
     "machine, enlarge its 64-bit MMIO window."},
    {"necessary power cables", "the card lacks power",
     "Switch off, and connect all its power cables."},
    {"fallen off the bus", "the card has fallen off the bus",
     "Switch the machine off and on. If it returns, check the card's power, cooling and seating."},
    {"No firmware image found|Direct firmware load for nvidia/", "the driver's firmware is missing",
     "Install the firmware package of the driver's own version, rebuild the initramfs, and "
     "reboot."},
    {"WPR2 already up", "the card was left running by an earlier driver or virtual machine",
     "Reset it from the host (`nvidia-smi -r`), or switch the machine off and on."},
    {"nvidia: version magic|nvidia: Unknown symbol|nvidia: disagrees about version",
     "the nvidia module was built for another kernel",
     "Install this kernel's headers, rebuild the module (`sudo dkms autoinstall`), and load it.",
     module_is_absent},
    {"Loading of unsigned module is|Loading of module with unavailable key|unsigned module loading "
     "is",
     "the nvidia module is not loaded, and Secure Boot has rejected a module",
     "Install signed modules, or enrol the key that signed these (`mokutil --import`).",
     module_is_absent},
    {"nvidia_uvm: Unknown symbol|nvidia_uvm: disagrees about version|nvidia_uvm: version magic",
     "the nvidia_uvm module does not match the nvidia module",
     "Reboot if the driver was just upgraded. Otherwise rebuild its modules (`sudo dkms "
     "autoinstall`).",
     uvm_is_absent, FindingId("uvm_missing")},
    {"RmInitAdapter failed", "the driver could not start the card",
     "Its codes do not single out a cause. In this order: switch the machine off and on; upgrade "
     "the driver, or try the other kind "
     "of "
     "kernel module; check Above 4G Decoding, or how a virtual machine is given the card; reseat "
     "it, and check its power."},
});

/// "... supported through the NVIDIA 580.xx Legacy drivers."
std::string legacy_remedy(std::string_view line) {
    line = line.substr(0, line.find(" Legacy drivers"));
    const std::string_view branch = line.substr(line.rfind(' ') + 1);
    const double number = leading_number(branch).value_or(0);
    return cat(
        "Install driver ", printable(branch), ", with the closed kernel module, and reboot.",
        number > 0 && number < 525 ? " That is too old for CUDA 12, and so for mrcudapy." : "");
}

}  // namespace

bool may_concern_driver(std::string_view text) {
    return std::ranges::any_of(std::array{"NVRM: ", "nvidia", "Loading of ", "Lockdown: "},
                               [&](const char* start) { return text.starts_with(start); });
}

std::optional<int> kind_of_message(std::string_view line) {
    const auto* found = std::ranges::find_if(known_messages, [&](const Message& each) {
        return std::ranges::any_of(split(each.phrases, '|'), [&](std::string_view phrase) {
            return line.find(phrase) != std::string_view::npos;
        });
    });
    if (found == known_messages.end()) return std::nullopt;
    return static_cast<int>(found - known_messages.begin());
}

std::optional<Finding> logged_cause(const Evidence& evidence) {
    if (!evidence.driver_messages) return std::nullopt;
    std::optional<std::pair<int, std::string_view>> best;
    for (const std::string& line : *evidence.driver_messages) {
        const auto kind = kind_of_message(line);
        if (!kind) continue;
        if (const auto applies = known_messages.at(*kind).applies;
            applies != nullptr && !applies(evidence))
            continue;
        if (!best || *kind < best->first) best.emplace(*kind, line);
    }
    if (!best) return std::nullopt;
    const auto& [kind, line] = *best;
    const Message& known = known_messages.at(kind);
    const std::string remedy = known.remedy != nullptr ? known.remedy : legacy_remedy(line);
    return Finding{known.id ? std::string(*known.id) : "", Severity::error, known.cause,
                   "the kernel log says: " + printable(line), remedy};
}

}  // namespace mrcudapy::detail
