#include <array>

#include "machine/views.hpp"
#include "probe/jobs.hpp"
#include "system/helper.hpp"

int main(int argc, char** argv) {
    using namespace mrcudapy::detail;
    constexpr auto jobs = std::to_array<HelperJob>({
        {"nvml", serve_nvml_view},
        {"cuda", serve_cuda_view},
        {"measure", serve_measure},
        {"verify", serve_verify},
    });
    return serve_helper({argv, static_cast<std::size_t>(argc)}, jobs);
}
