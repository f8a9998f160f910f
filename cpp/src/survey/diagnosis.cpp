#include "mrcudapy/diagnosis.hpp"

#include <algorithm>

#include "driver/cuda_error.hpp"
#include "driver/nvml.hpp"
#include "driver/start_findings.hpp"
#include "survey/machine_builder.hpp"

namespace mrcudapy {

using namespace detail;
using enum Severity;

namespace {

using Findings = std::vector<Finding>;

auto card_count(const Machine& machine) {
    return std::ranges::count_if(machine.gpus, [](const Gpu& gpu) { return !gpu.parent_uuid; });
}

/// A scan does not start CUDA, but shows what starting it would give.
Evidence completed_evidence(const Machine& machine) {
    Evidence seen = machine.evidence;
    if (seen.mask_ignored) seen.cuda_error = 0;
    if (seen.cuda_error || seen.helper_problem || !machine.visible().empty()) return seen;
    const bool invalid =
        !valid_device_order(seen) || read_mask(machine).error_code == cudaErrorInvalidDevice;
    seen.cuda_error = invalid ? cudaErrorInvalidDevice : cudaErrorNoDevice;
    return seen;
}

void judge_start(const Machine& machine, Findings& findings) {
    Evidence seen = completed_evidence(machine);
    if (machine.gpus.empty() && seen.nvml_error == 0 && seen.cuda_error == cudaErrorNoDevice) {
        seen.visible_devices.reset();  // There is nothing for it to hide.
    }
    auto start = start_failure(seen);
    const auto nvml = nvml_failure(seen);
    if (nvml && (!start || (nvml->severity == error && nvml->id != start->id)))
        findings.push_back(*nvml);
    const std::string notes = printable(join(machine.mask_notes, "; "));
    if (start) {
        if (start->id == "all_hidden" && !machine.gpus.empty()) {
            start->cause =
                cat(counted(card_count(machine), "GPU"), " present, hidden by ", quoted_mask(seen));
        }
        if (start->id == "no_device" && !machine.gpus.empty() &&
            std::ranges::all_of(machine.gpus, split_by_mig)) {
            start = Finding{"mig_without_slices", error,
                            "every GPU is in MIG mode, and none has a slice", start->evidence,
                            "An administrator can make slices (`nvidia-smi mig -cgi PROFILE -C`), "
                            "or turn MIG off."};
        }
        if (!notes.empty() && (start->id == "all_hidden" || start->id == "mask_repeats"))
            start->evidence = notes;
        findings.push_back(*start);
    } else if (seen.mask_ignored) {
        findings.push_back(
            {"mask_ignored", warning,
             "CUDA_VISIBLE_DEVICES changed after CUDA started in this process, so it is ignored",
             cat("CUDA still sees ", counted(machine.visible().size(), "GPU"), " as it first did"),
             "Set it before the first CUDA call. scan() and select() do not start CUDA."});
    } else if (!notes.empty()) {
        findings.push_back({"mask_misread", warning,
                            cat("CUDA does not read all of ", quoted_mask(seen)), notes,
                            "List GPUs by number or by UUID, not both, with commas between."});
    }
    if (seen.helper_problem) {
        findings.push_back({"no_answer", error, "the driver could not be asked",
                            printable(*seen.helper_problem),
                            "If the helper is missing, reinstall mrcudapy. If it hangs or crashes, "
                            "look for Xid lines in `dmesg`, and reboot."});
    }
}

void judge_gpu(const Gpu& gpu, Findings& findings) {
    const auto warn = [&](const char* id, std::string_view cause, std::string evidence,
                          const char* remedy) {
        findings.push_back(
            {id, warning, cat(to_string(gpu), " ", cause), std::move(evidence), remedy, gpu.uuid});
    };
    if (gpu.parent_uuid) return;  // A slice's readings are its parent's.
    if (gpu.compute_mode == ComputeMode::prohibited) {
        warn("prohibited", "cannot be used", "its compute mode is prohibited",
             "An administrator can run `nvidia-smi -c DEFAULT`.");
    }
    const GpuStatus status = gpu.last_status.value_or(GpuStatus{});
    // A lower PCIe generation is not judged: links slow down at idle.
    if (status.pcie_width > 0 && status.pcie_width < status.pcie_max_width) {
        warn("narrow_pcie", "has a narrow PCIe link",
             cat("x", status.pcie_width.value_or(0), " of a possible x",
                 status.pcie_max_width.value_or(0)),
             "Reseat the card, or check the slot's wiring and risers.");
    }
    const auto reasons = status.throttling.value_or(std::vector<std::string>{});
    const std::string throttling = cat("clocks are held down for: ", printable(join(reasons)));
    if (std::ranges::any_of(
            reasons, [](const std::string& reason) { return reason.ends_with("_thermal"); })) {
        warn("thermal_throttling", "is too hot", throttling, "Check its fans and airflow.");
    }
    if (std::ranges::count(reasons, "power_brake") != 0) {
        warn("power_brake", "is slowed by the power brake", throttling,
             "Check the power supplies and cables.");
    }
    if (status.ecc_uncorrected > 0) {
        warn("ecc_errors", "has faulty memory",
             counted(status.ecc_uncorrected.value_or(0), "uncorrected ECC error"),
             "Drain it and have it reset. Replace it if they return.");
    }
}

}  // namespace

bool Diagnosis::ok() const { return std::ranges::count(findings, error, &Finding::severity) == 0; }

Diagnosis diagnose(const Machine& machine) {
    Findings findings;
    judge_start(machine, findings);
    for (const FailedGpu& gpu : machine.failed) {
        if (gpu.nvml_error == NVML_ERROR_NO_PERMISSION) {
            findings.push_back({"gpu_denied", info,
                                cat("this user may not open the GPU at position ", gpu.position),
                                printable(gpu.error),
                                "None is needed if a scheduler gave it to another job.", gpu.uuid});
            continue;
        }
        findings.push_back(
            {"gpu_failed", error, cat("the GPU at position ", gpu.position, " does not answer"),
             printable(gpu.error),
             "Look for Xid lines in `dmesg`, check its power and cooling, and reboot.", gpu.uuid});
    }
    for (const Gpu& gpu : machine.gpus) judge_gpu(gpu, findings);
    std::ranges::stable_sort(findings, std::greater{}, &Finding::severity);
    return {std::move(findings)};
}

Diagnosis diagnose(Seconds timeout) { return diagnose(capture(timeout)); }

}  // namespace mrcudapy
