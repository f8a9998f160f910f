// What follows each Xid, by NVIDIA's catalogue and its guide to memory errors.

#include "xids.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>

namespace simulator {
namespace {

bool among(int code, std::initializer_list<int> codes) {
    return std::ranges::count(codes, code) != 0;
}

bool needs_reset(int code) {
    return among(code, {46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158});
}

/// The error that the contexts on the GPU get, or 0 if their work goes on.
int error_of(int code) {
    if (among(code, {48, 94, 95})) return cudaErrorECCUncorrectable;
    if (among(code, {13, 31})) return cudaErrorIllegalAddress;
    return needs_reset(code) || among(code, {8, 32, 43, 45, 68, 69}) ? cudaErrorLaunchFailure : 0;
}

void leave_marks(Json& gpu, int code) {
    Json& status = gpu["status"];
    if (code == 79) gpu["lost"] = true;
    if (code == 63) status["remap_pending"] = true;
    if (code == 64) status["remap_failure"] = true;
    if (needs_reset(code) || code == 154) status["recovery_action"] = "reset";
    if (among(code, {48, 94, 95})) {
        Json& count = status["ecc_uncorrected"];
        count = count.is_number() ? count.get<int>() + 1 : 1;
    }
    if (needs_reset(code)) gpu["broken"] = true;
}

}  // namespace

double shared_time() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

void raise_xids(Machine& machine, Gpu& gpu) {
    if (!gpu.spec.contains("xids")) return;
    const double now = shared_time();
    for (std::size_t i = 0; i < gpu.spec["xids"].size(); ++i) {
        Json& xid = gpu.spec["xids"][i];
        if (xid.contains("done") || xid["due"] > now) continue;
        xid["done"] = true;
        const int code = xid["code"];
        leave_marks(gpu.spec, code);
        // A description that is read again has lost the marks, but its events are not new.
        if (!gpu.raised_entries.insert(i).second) continue;
        gpu.raised.push_back(code);
        for (Gpu& each : machine.gpus) {
            if (each.index == gpu.index && each.context_id != 0 && each.sticky_error == 0)
                each.sticky_error = error_of(code);
        }
    }
}

}  // namespace simulator
