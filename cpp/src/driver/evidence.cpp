#include "driver/evidence.hpp"

#include "driver/cuda_error.hpp"
#include "os/files.hpp"
#include "os/libraries.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

std::optional<std::string> text_variable(const char* name) {
    const auto value = environment_variable(name);
    if (!value) return std::nullopt;
    return valid_utf8(*value);
}

std::optional<std::string> kernel_module_version() {
    if (auto version = read_system_file("/sys/module/nvidia/version")) return version;
    const std::string banner = read_system_file("/proc/driver/nvidia/version").value_or("");
    const auto lines = split(banner, '\n');
    for (const std::string_view word : split(lines.front(), ' ')) {
        const auto parts = split(word, '.');
        if (parts.size() > 1 && parse_unsigned(parts[0])) return std::string(word);
    }
    return std::nullopt;
}

std::optional<int> count_nvidia_pci_devices() {
    const auto table = read_system_file("/proc/bus/pci/devices");
    if (!table) return std::nullopt;
    int count = 0;
    for (const std::string_view line : split(*table, '\n')) {
        // The address, then vendor and device. A card's other functions are its sound and USB.
        const auto columns = split(line, '\t');
        const bool first_function = parse_unsigned(columns[0], 16).value_or(1) % 8 == 0;
        if (first_function && columns.size() > 1 && columns[1].starts_with("10de")) ++count;
    }
    return count;
}

}  // namespace

void gather_environment(Evidence& evidence) {
    evidence.visible_devices = text_variable("CUDA_VISIBLE_DEVICES");
    evidence.device_order = text_variable("CUDA_DEVICE_ORDER");
}

void gather_system(Evidence& evidence) {
    evidence.kernel_module_version = kernel_module_version();
    evidence.nvidia_pci_devices = count_nvidia_pci_devices();
    evidence.in_container = path_exists("/.dockerenv") || path_exists("/run/.containerenv") ||
                            path_exists("/.singularity.d") ||
                            path_exists("/run/secrets/kubernetes.io");
    if (path_exists("/sys/module/nvidia"))
        evidence.uvm_module_loaded = path_exists("/sys/module/nvidia_uvm");
    if (evidence.kernel_module_version) evidence.uvm_node_present = path_exists("/dev/nvidia-uvm");
    std::vector<std::string> nodes{"/dev/nvidiactl", "/dev/nvidia-uvm"};
    for (int minor = 0; minor < 32; ++minor) nodes.push_back(cat("/dev/nvidia", minor));
    std::erase_if(nodes, [](const std::string& node) { return !access_denied(node); });
    evidence.denied_nodes = std::move(nodes);
}

void gather_start(Evidence& evidence, int cuda_error) {
    evidence.cuda_error = cuda_error;
    evidence.runtime_version = runtime_version;
    int version = 0;
    if (cudaDriverGetVersion(&version) == cudaSuccess && version > 0)
        evidence.libcuda_supports = decode_version(version);
    if (cuda_error == cudaErrorInsufficientDriver && !evidence.libcuda_supports) return;
    if (const auto path = Library::open("libcuda.so.1").path())
        evidence.libcuda_path = valid_utf8(*path);
}

}  // namespace mrcudapy::detail
