// libnvidia-ml.so.1: health readings. A GPU's "status" entry overrides the defaults.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <span>

#include "nvml.hpp"

using namespace simulator;

namespace {

bool before_ampere(Gpu& gpu) { return gpu.attributes[cudaDevAttrComputeCapabilityMajor] < 8; }

int position_of(const std::string& word, const std::vector<std::string>& words) {
    return static_cast<int>(std::ranges::find(words, word) - words.begin());
}

nvmlReturn_t read_field(Gpu& gpu, nvmlFieldValue_t& field) {
    const auto give = [&](bool supported, const char* key) {
        const Json value = status_of(gpu, key, Json(0));
        field.value.uiVal =
            value.is_boolean() ? static_cast<unsigned>(value.get<bool>()) : value.get<unsigned>();
        return supported && !lacks(gpu, key) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    };
    // The rest of the union is not cleared.
    field.value.ullVal = ~0ULL;
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    switch (field.fieldId) {
        case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
            if (machine().cuda_version() < 12070) return NVML_ERROR_INVALID_ARGUMENT;
            if (lacks(gpu, "recovery_action")) return NVML_ERROR_NOT_SUPPORTED;
            field.value.uiVal =
                position_of(status_of<std::string>(gpu, "recovery_action", "none"),
                            {"none", "reset", "reboot", "drain_p2p", "drain_and_reset",
                             "recover_imex", "bus_reset", "system_reboot"});
            return NVML_SUCCESS;
        case NVML_FI_DEV_REMAPPED_COR:
            return give(!before_ampere(gpu), "remap_correctable");
        case NVML_FI_DEV_REMAPPED_UNC:
            return give(!before_ampere(gpu), "remap_uncorrectable");
        case NVML_FI_DEV_REMAPPED_PENDING:
            return give(!before_ampere(gpu), "remap_pending");
        case NVML_FI_DEV_REMAPPED_FAILURE:
            return give(!before_ampere(gpu), "remap_failure");
        case NVML_FI_DEV_RETIRED_SBE:
            return give(before_ampere(gpu), "retired_single");
        case NVML_FI_DEV_RETIRED_DBE:
            return give(before_ampere(gpu), "retired_double");
        case NVML_FI_DEV_RETIRED_PENDING:
            return give(before_ampere(gpu), "retirement_pending");
        case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY:
            if (field.scopeId >= link_count(gpu) || lacks(gpu, "nvlink_replays"))
                return NVML_ERROR_NOT_SUPPORTED;
            field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
            field.value.ullVal =
                field.scopeId + 1 == link_count(gpu) ? status_of(gpu, "nvlink_replays", 0ULL) : 0;
            return NVML_SUCCESS;
        default:
            return NVML_ERROR_NOT_SUPPORTED;
    }
}

template <class Info>
int read_fabric(Gpu& gpu, Info* info) {
    const bool member = machine().spec.value("nvswitch", false) &&
                        gpu.attributes[cudaDevAttrComputeCapabilityMajor] >= 9;
    const bool waiting = machine().spec["driver"].value("error", 0) == cudaErrorSystemNotReady;
    const std::string usual = !member ? "absent" : waiting ? "in_progress" : "completed";
    info->state = position_of(status_of(gpu, "fabric_state", usual),
                              {"absent", "not_started", "in_progress", "completed"});
    info->status = static_cast<nvmlReturn_t>(status_of(gpu, "fabric_error", 0));
    info->cliqueId = status_of(gpu, "fabric_clique", 0U);
    // A UUID, or the number that each of its bytes holds.
    if (const Json cluster = status_of(gpu, "fabric_cluster", Json(0)); cluster.is_string()) {
        copy_uuid(Gpu{.spec = {{"uuid", cluster}}}, reinterpret_cast<char*>(info->clusterUuid));
    } else {
        std::ranges::fill(info->clusterUuid, cluster.get<int>());
    }
    return NVML_SUCCESS;
}

nvmlReturn_t version(const char* name, nvmlDevice_t device, const char* key,
                     const std::string& usual, char* out, unsigned length) {
    return on_gpu(name, device, [&](Gpu& gpu) {
        return lacks(gpu, key) ? NVML_ERROR_NOT_SUPPORTED
                               : copy_text(status_of(gpu, key, usual), out, length);
    });
}

bool flag_of(Gpu& gpu, const char* key) {
    const Json value = status_of(gpu, key, Json(false));
    return value == true || value == 1;
}

/// "confidential" is absent, "ready" or "not_ready".
nvmlReturn_t confidential(const char* name, int first_cuda,
                          const std::function<void(const std::string&)>& body) {
    return call_nvml(name, [&] {
        if (machine().cuda_version() < first_cuda) return NVML_ERROR_FUNCTION_NOT_FOUND;
        body(machine().spec["driver"].value("confidential", ""));
        return NVML_SUCCESS;
    });
}

}  // namespace

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
                                      nvmlFieldValue_t* values) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        for (nvmlFieldValue_t& field : std::span(values, valuesCount))
            field.nvmlReturn = read_field(gpu, field);
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device,
                                             nvmlEccSramErrorStatus_t* status) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        if (machine().cuda_version() < 12020) return NVML_ERROR_FUNCTION_NOT_FOUND;
        if (status->version != nvmlEccSramErrorStatus_v1)
            return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        status->bThresholdExceeded = flag_of(gpu, "sram_threshold") ? 1 : 0;
        return before_ampere(gpu) || lacks(gpu, "sram_threshold") ? NVML_ERROR_NOT_SUPPORTED
                                                                  : NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(
    nvmlDevice_t device, nvmlUnrepairableMemoryStatus_v1_t* unrepairableMemoryStatus) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        if (machine().cuda_version() < 13000) return NVML_ERROR_FUNCTION_NOT_FOUND;
        unrepairableMemoryStatus->bUnrepairableMemory = flag_of(gpu, "unrepairable_memory") ? 1 : 0;
        return gpu.attributes[cudaDevAttrComputeCapabilityMajor] < 9 ||
                       lacks(gpu, "unrepairable_memory")
                   ? NVML_ERROR_NOT_SUPPORTED
                   : NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t* repairStatus) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        if (machine().cuda_version() < 13000) return NVML_ERROR_FUNCTION_NOT_FOUND;
        if (repairStatus->version != nvmlRepairStatus_v1)
            return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        repairStatus->bChannelRepairPending = flag_of(gpu, "channel_repair_pending") ? 1 : 0;
        repairStatus->bTpcRepairPending = flag_of(gpu, "tpc_repair_pending") ? 1 : 0;
        return before_ampere(gpu) || lacks(gpu, "channel_repair_pending") ? NVML_ERROR_NOT_SUPPORTED
                                                                          : NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(
    nvmlDevice_t device, nvmlGridLicensableFeatures_t* pGridLicensableFeatures) {
    return on_gpu(__func__, device, [&](Gpu& gpu) {
        *pGridLicensableFeatures = {.isGridLicenseSupported = 1, .licensableFeaturesCount = 1};
        pGridLicensableFeatures->gridLicensableFeatures[0] = {
            .featureCode = NVML_GRID_LICENSE_FEATURE_CODE_COMPUTE,
            .featureState = status_of(gpu, "licensed", true) ? 1U : 0U,
            .featureEnabled = 1};
        return lacks(gpu, "licensed") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlSystemGetConfComputeSettings(nvmlSystemConfComputeSettings_t* settings) {
    return confidential(__func__, 12040, [&](const std::string& state) {
        settings->ccFeature = state.empty() ? 0 : 1;
    });
}

nvmlReturn_t nvmlSystemGetConfComputeState(nvmlConfComputeSystemState_t* state) {
    return confidential(__func__, 12020,
                        [&](const std::string& word) { state->ccFeature = word.empty() ? 0 : 1; });
}

nvmlReturn_t nvmlSystemGetConfComputeGpusReadyState(unsigned* isAcceptingWork) {
    return confidential(__func__, 12020, [&](const std::string& state) {
        *isAcceptingWork = state == "ready" ? 1 : 0;
    });
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char* serial, unsigned length) {
    return ::version(__func__, device, "serial", "1650000000001", serial, length);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* gpuFabricInfo) {
    return on_gpu(__func__, device, [&](Gpu& gpu) -> int {
        if (machine().cuda_version() < 12040) return NVML_ERROR_FUNCTION_NOT_FOUND;
        const bool third =
            gpuFabricInfo->version == nvmlGpuFabricInfo_v3 && machine().cuda_version() >= 13000;
        if (!third && gpuFabricInfo->version != nvmlGpuFabricInfo_v2)
            return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        gpuFabricInfo->healthMask = status_of(gpu, "fabric_health_mask", 0U);
        if (third) gpuFabricInfo->healthSummary = status_of(gpu, "fabric_health_summary", 0U);
        return read_fabric(gpu, gpuFabricInfo);
    });
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* gpuFabricInfo) {
    return on_gpu(__func__, device, [&](Gpu& gpu) { return read_fabric(gpu, gpuFabricInfo); });
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned* value) {
    return reading(__func__, device, "pcie_replays", 0, value);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* defaultLimit) {
    return reading(__func__, device, "default_milliwatt_limit", 700'000, defaultLimit);
}

nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device,
                                             nvmlGpuVirtualizationMode_t* pVirtualMode) {
    return reading(__func__, device, "virtualization", NVML_GPU_VIRTUALIZATION_MODE_NONE,
                   pVirtualMode);
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t device, char* version, unsigned length) {
    return ::version(__func__, device, "vbios", "96.00.99.00.01", version, length);
}

nvmlReturn_t nvmlDeviceGetInforomImageVersion(nvmlDevice_t device, char* version, unsigned length) {
    return ::version(__func__, device, "inforom", "G520.0200.00.05", version, length);
}

nvmlReturn_t nvmlDeviceGetGspFirmwareVersion(nvmlDevice_t device, char* version) {
    return ::version(__func__, device, "gsp", machine().spec["driver"]["version"], version,
                     NVML_GSP_FIRMWARE_VERSION_BUF_SIZE);
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) {
    return on_gpu(__func__, device, [](Gpu&) { return NVML_SUCCESS; });
}
