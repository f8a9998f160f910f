#include "machine/nvml_health.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "machine/nvml_readings.hpp"

namespace mrcudapy::detail {

namespace {

template <std::size_t size>
std::string word(unsigned number, const std::array<const char*, size>& words) {
    return number < size ? words.at(number) : "other";
}

std::vector<std::string> fabric_problems(const nvmlGpuFabricInfoV_t& info) {
    std::vector<std::string> problems;
    unsigned mask = info.healthMask;
    // Two bits each: 1 is true, 2 is false, and 0 is not supported.
    for (const char* name :
         {"degraded_bandwidth", "route_recovery", "unhealthy_route", "timeout_recovery"}) {
        if (mask % 4 == 1) problems.emplace_back(name);
        mask /= 4;
    }
    if (mask % 16 > NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE)
        problems.emplace_back("misconfigured");
    if (info.healthSummary == NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY)
        problems.emplace_back("unhealthy");
    if (info.healthSummary == NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY)
        problems.emplace_back("limited");
    return problems;
}

/// Reads one GPU, and notes why a check's reading failed.
class Reader {
public:
    Reader(nvmlDevice_t card, GpuHealth& health) : card_(card), health_(health) {}

    /// `check` is null for a reading that no rule needs.
    bool ok(const char* check, int code) {
        if (code == NVML_ERROR_GPU_IS_LOST) health_.lost = true;
        if (code == NVML_ERROR_RESET_REQUIRED && health_.recovery_action.value_or("none") == "none")
            health_.recovery_action = "reset";
        if (code != NVML_SUCCESS && check != nullptr &&
            std::ranges::count(health_.unread, check, &Unchecked::check) == 0)
            health_.unread.push_back({check, nvml_error_text(code)});
        return code == NVML_SUCCESS;
    }

    template <class T, class Function, class... Args>
    std::optional<T> read(const char* check, const Function& function, Args... args) {
        T value{};
        return ok(check, function(card_, args..., &value)) ? std::optional(value) : std::nullopt;
    }

    std::optional<std::uint64_t> field(const char* check, unsigned id, unsigned scope = 0) {
        nvmlFieldValue_t field{.fieldId = id, .scopeId = scope};
        if (!ok(check, NVML(nvmlDeviceGetFieldValues)(card_, 1, &field)) ||
            !ok(check, field.nvmlReturn))
            return std::nullopt;
        return field.valueType == NVML_VALUE_TYPE_UNSIGNED_INT ? field.value.uiVal
                                                               : field.value.ullVal;
    }

    template <class Function, class... Length>
    std::optional<std::string> text(const Function& function, Length... length) {
        std::array<char, 257> buffer{};
        if (!ok(nullptr, function(card_, buffer.data(), length...)) || buffer[0] == 0)
            return std::nullopt;
        return valid_utf8(buffer.data());
    }

    void read_alarms() {
        if (const auto action = field("recovery", NVML_FI_DEV_GET_GPU_RECOVERY_ACTION))
            health_.recovery_action = recovery_word(*action);
        health_.ecc_uncorrected =
            read<unsigned long long>("ecc", NVML(nvmlDeviceGetTotalEccErrors),
                                     NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC);
    }

    void read_memory_repair() {
        // The fields, unlike nvmlDeviceGetRemappedRows, answer in MIG mode too.
        if (const auto failed = field("memory_repair", NVML_FI_DEV_REMAPPED_FAILURE)) {
            health_.remap_failed = *failed != 0;
            if (const auto pending = field("memory_repair", NVML_FI_DEV_REMAPPED_PENDING))
                health_.remap_pending = *pending != 0;
            health_.remapped_correctable = field(nullptr, NVML_FI_DEV_REMAPPED_COR);
            health_.remapped_uncorrectable = field("memory_repair", NVML_FI_DEV_REMAPPED_UNC);
        } else if (const auto pending = field("memory_repair", NVML_FI_DEV_RETIRED_PENDING)) {
            health_.unread.pop_back();
            health_.retirement_pending = *pending != 0;
            const auto single = field("memory_repair", NVML_FI_DEV_RETIRED_SBE);
            const auto twofold = field("memory_repair", NVML_FI_DEV_RETIRED_DBE);
            if (single && twofold) health_.retired_pages = static_cast<int>(*single + *twofold);
        }
    }

    void read_spares() {
        if (const auto flag = read<nvmlUnrepairableMemoryStatus_v1_t>(
                "unrepairable", NVML(nvmlDeviceGetUnrepairableMemoryFlag_v1)))
            health_.unrepairable_memory = flag->bUnrepairableMemory != 0;
        nvmlRepairStatus_t repair{.version = nvmlRepairStatus_v1};
        if (!ok("spares", NVML(nvmlDeviceGetRepairStatus)(card_, &repair))) return;
        health_.channel_repair_pending = repair.bChannelRepairPending != 0;
        health_.tpc_repair_pending = repair.bTpcRepairPending != 0;
    }

    void read_virtualization() {
        const auto mode =
            read<nvmlGpuVirtualizationMode_t>("licence", NVML(nvmlDeviceGetVirtualizationMode));
        if (!mode) return;
        health_.virtualization =
            word(std::bit_cast<unsigned>(*mode),
                 std::array{"none", "passthrough", "vgpu", "host_vgpu", "host_vsga"});
        if (mode == NVML_GPU_VIRTUALIZATION_MODE_VGPU)
            ok("licence", read_licence(card_, health_.licensed));
    }

    void read_confidential_state() {
        nvmlSystemConfComputeSettings_t settings{.version = nvmlSystemConfComputeSettings_v1};
        int code = NVML(nvmlSystemGetConfComputeSettings)(&settings);
        if (code == NVML_ERROR_FUNCTION_NOT_FOUND) {
            nvmlConfComputeSystemState_t old{};  // Before driver 550.
            code = NVML(nvmlSystemGetConfComputeState)(&old);
            settings.ccFeature = old.ccFeature;
        }
        if (code != NVML_ERROR_NOT_SUPPORTED && !ok("ready_state", code)) return;
        health_.confidential = settings.ccFeature != 0 || settings.multiGpuMode != 0;
        // Other GPUs also say that they are not ready.
        if (unsigned ready = 0;
            *health_.confidential &&
            ok("ready_state", NVML(nvmlSystemGetConfComputeGpusReadyState)(&ready)))
            health_.ready = ready != 0;
    }

    void read_fabric() {
        nvmlGpuFabricInfoV_t info{.version = nvmlGpuFabricInfo_v3};
        int code = NVML(nvmlDeviceGetGpuFabricInfoV)(card_, &info);
        if (code == NVML_ERROR_ARGUMENT_VERSION_MISMATCH) {
            info = {.version =
                        nvmlGpuFabricInfo_v2};  // Before driver 580. It only lacks the last member.
            code = NVML(nvmlDeviceGetGpuFabricInfoV)(card_, &info);
        }
        const bool has_health = code == NVML_SUCCESS;
        if (code == NVML_ERROR_FUNCTION_NOT_FOUND || code == NVML_ERROR_ARGUMENT_VERSION_MISMATCH) {
            nvmlGpuFabricInfo_t old{};  // Before driver 550.
            code = NVML(nvmlDeviceGetGpuFabricInfo)(card_, &old);
            std::ranges::copy(old.clusterUuid, info.clusterUuid);
            std::tie(info.status, info.cliqueId, info.state) =
                std::tie(old.status, old.cliqueId, old.state);
        }
        if (code == NVML_ERROR_NOT_SUPPORTED) info.state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
        if (code != NVML_ERROR_NOT_SUPPORTED && !ok("fabric", code)) return;
        health_.fabric_state =
            word(info.state, std::array{"absent", "not_started", "in_progress", "completed"});
        if (info.state != NVML_GPU_FABRIC_STATE_COMPLETED) return;
        if (has_health) health_.fabric_problems = fabric_problems(info);
        if (!has_health) ok("fabric_health", NVML_ERROR_FUNCTION_NOT_FOUND);
        health_.fabric_error = info.status;
        health_.fabric_clique = info.cliqueId;
        health_.fabric_cluster =
            format_uuid(std::bit_cast<std::array<char, 16>>(info.clusterUuid), false).substr(4);
    }

    void read_nvlink_errors() {
        std::optional<std::uint64_t> total;
        // A link that is down, or a counter that this generation lacks, gives an error.
        for (const unsigned id :
             {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
              NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS}) {
            std::array<nvmlFieldValue_t, NVML_NVLINK_MAX_LINKS> links{};
            for (unsigned link = 0; link < links.size(); ++link)
                links.at(link) = {.fieldId = id, .scopeId = link};
            if (!ok("nvlink_errors", NVML(nvmlDeviceGetFieldValues)(
                                         card_, static_cast<int>(links.size()), links.data())))
                return;
            for (const nvmlFieldValue_t& link : links) {
                if (link.nvmlReturn == NVML_SUCCESS) total = total.value_or(0) + link.value.ullVal;
            }
        }
        health_.nvlink_errors = total;
        if (!total) ok("nvlink_errors", NVML_ERROR_NOT_SUPPORTED);
    }

private:
    nvmlDevice_t card_;
    GpuHealth& health_;
};

}  // namespace

GpuHealth read_health(nvmlDevice_t card) {
    GpuHealth health;
    Reader reader(card, health);
    reader.read_alarms();
    reader.read_memory_repair();
    if (nvmlEccSramErrorStatus_t sram{.version = nvmlEccSramErrorStatus_v1};
        reader.ok("sram", NVML(nvmlDeviceGetSramEccErrorStatus)(card, &sram)))
        health.sram_threshold_exceeded = sram.bThresholdExceeded != 0;
    reader.read_spares();
    reader.read_fabric();
    reader.read_virtualization();
    reader.read_confidential_state();
    if (const auto pci = reader.read<nvmlPciInfo_t>(nullptr, NVML(nvmlDeviceGetPciInfo_v3))) {
        health.pci_device_id = static_cast<int>(pci->pciDeviceId >> 16U);
        health.pci_subsystem_id = pci->pciSubSystemId;
    }
    return health;
}

bool alarms_differ(nvmlDevice_t card, const GpuHealth& known) {
    GpuHealth now;
    Reader(card, now).read_alarms();
    return now.lost != known.lost || now.recovery_action != known.recovery_action ||
           now.ecc_uncorrected != known.ecc_uncorrected;
}

void read_link_errors(nvmlDevice_t card, std::optional<int> nvlink_count, GpuHealth& health) {
    Reader reader(card, health);
    health.pcie_replays =
        reader.read<unsigned>("pcie_replays", NVML(nvmlDeviceGetPcieReplayCounter));
    if (nvlink_count > 0) reader.read_nvlink_errors();
}

void read_settings(nvmlDevice_t card, GpuHealth& health) {
    Reader reader(card, health);
    if (const auto limit =
            reader.read<unsigned>("power_limit", NVML(nvmlDeviceGetEnforcedPowerLimit)))
        health.power_limit_w = *limit / 1000.0;
    health.default_power_limit_w = read_default_power_limit(card);
    health.serial = reader.text(NVML(nvmlDeviceGetSerial), 256U);
    health.vbios_version = reader.text(NVML(nvmlDeviceGetVbiosVersion), 256U);
    health.inforom_version = reader.text(NVML(nvmlDeviceGetInforomImageVersion), 256U);
    health.gsp_version = reader.text(NVML(nvmlDeviceGetGspFirmwareVersion));
    const int code = NVML(nvmlDeviceValidateInforom)(card);
    if (code == NVML_ERROR_CORRUPTED_INFOROM || reader.ok("inforom", code))
        health.inforom_valid = code == NVML_SUCCESS;
}

std::optional<std::uint64_t> growth(std::optional<std::uint64_t> before,
                                    std::optional<std::uint64_t> after) {
    if (!before || !after) return std::nullopt;
    return *after - std::min(*before, *after);
}

}  // namespace mrcudapy::detail
