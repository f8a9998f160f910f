#include <array>

#include "device/naming.hpp"
#include "os/helper_serve.hpp"
#include "probe/measure_job.hpp"
#include "probe/self_test_job.hpp"
#include "probe/verify_job.hpp"
#include "survey/inventory.hpp"
#include "watch/watch_job.hpp"

int main(int argc, char** argv) {
    using namespace mrcudapy::detail;
    constexpr auto jobs = std::to_array<HelperJob>({
        {"nvml", serve_nvml_inventory},
        {"cuda", serve_cuda_inventory},
        {"measure", serve_measure},
        {"self_test", serve_self_test},
        {"verify", serve_verify},
        {"watch", serve_watch},
    });
    name_devices_by_uuid();
    return serve_helper({argv, static_cast<std::size_t>(argc)}, jobs);
}
