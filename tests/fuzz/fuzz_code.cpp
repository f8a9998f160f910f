#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <mrcudapy/gpu_code.hpp>

/// Any bytes give a file or a problem, nothing outside them is asked for, and the result can be
/// judged.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const auto file =
        mrcudapy::CodeFile::read("input", size, [&](std::uint64_t offset, std::span<char> out) {
            if (offset > size || out.size() > size - offset) std::abort();
            std::copy_n(data + offset, out.size(), out.begin());
        });
    const mrcudapy::GpuCode code{"input", {file}};
    const mrcudapy::CodeFit fit = code.fit({9, 0}, mrcudapy::Version{12, 2});
    const bool sound = fit.runnable_units <= fit.units &&
                       (!file.problem || fit.coverage == mrcudapy::Coverage::unknown) &&
                       (fit.coverage == mrcudapy::Coverage::all || !fit.reasons.empty()) &&
                       file.common_architectures().size() <= code.architectures().size();
    if (!sound) std::abort();
    return 0;
}
