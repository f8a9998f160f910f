#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "code/code_fit.hpp"
#include "driver/finding_ids.hpp"
#include "mrcudapy/gpu_code.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

Finding finding(FindingId id, Severity severity, const std::string& cause,
                const ExplainedFit& fit) {
    std::vector<std::string> evidence;
    std::vector<std::string> remedies;
    for (const FitReason& reason : fit.reasons) {
        evidence.push_back(reason.observation);
        if (reason.remedy.empty()) continue;
        std::string remedy = reason.remedy + ".";
        remedy.front() = static_cast<char>(std::toupper(remedy.front()));
        if (std::ranges::count(remedies, remedy) == 0) remedies.push_back(remedy);
    }
    return {id, severity, cause, join(evidence, "; "), join(remedies, " ")};
}

}  // namespace

Diagnosis diagnose(const Machine& machine, const GpuCode& target, std::optional<int> expect_gpus) {
    Diagnosis diagnosis = diagnose(machine, expect_gpus);
    std::vector<Finding>& findings = diagnosis.findings;
    GpuCode code = target;
    std::ranges::move(std::exchange(code.problems, {}), std::back_inserter(findings));
    if (std::ranges::count(findings, "library_missing", &Finding::id) > 0) code.missing.clear();
    const std::string name = printable(code.name);
    const ExplainedFit anywhere = explain_fit(code, {9, 0}, std::nullopt);
    if (anywhere.coverage == Coverage::no_code && !code.compiled) {
        findings.push_back(finding("no_gpu_code", Severity::error,
                                   "there is nothing to judge in " + name, anywhere));
    } else if (anywhere.coverage == Coverage::no_code) {
        findings.push_back(
            {FindingId("no_gpu_code"), Severity::error,
             cat("there is no CUDA code in ", name, ", so it seems to be a CPU-only build"),
             "no kernel was found in its files, or in the libraries that they need",
             "Install a build for CUDA. If it makes its kernels at run time, as "
             "Triton and JAX do, they cannot be seen, and this check does not apply."});
    } else if (machine.visible().empty()) {
        diagnosis.unchecked.push_back({CheckId("code"), "no GPU is visible"});
    } else if (!code.missing.empty() && anywhere.coverage != Coverage::unknown) {
        diagnosis.unchecked.push_back({CheckId("code"), anywhere.reasons.back().text()});
    }
    std::set<std::pair<std::string, Version>> models;
    for (const Gpu& gpu : machine.visible()) {
        if (!models.emplace(gpu.name, gpu.compute_capability).second) continue;
        const ExplainedFit fit = explain_fit(code, gpu);
        const std::string pair = cat(name, " on ", printable(gpu.name));
        if (fit.coverage == Coverage::unknown) {
            diagnosis.unchecked.push_back(
                {CheckId("code"), join(fit.worded().reasons, "; "), gpu.uuid});
        } else if (fit.coverage == Coverage::none) {
            findings.push_back(
                finding("code_cannot_run", Severity::error, "CUDA cannot run " + pair, fit));
        } else if (fit.coverage == Coverage::some) {
            findings.push_back(finding("code_runs_in_part", Severity::warning,
                                       "CUDA can run only part of " + pair, fit));
        } else if (fit.needs_jit) {
            findings.push_back(finding("code_needs_jit", Severity::info,
                                       "the driver must first compile " + pair, fit));
        }
    }
    std::ranges::stable_sort(findings, std::greater{}, &Finding::severity);
    return diagnosis;
}

}  // namespace mrcudapy
