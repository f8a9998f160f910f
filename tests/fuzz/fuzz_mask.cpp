#include <cstdint>
#include <cstdlib>
#include <mrcudapy/visibility.hpp>
#include <set>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::vector<std::string> uuids{"GPU-a0000000-0000-0000-0000-000000000000",
                                         "GPU-a1000000-0000-0000-0000-000000000000",
                                         "MIG-b0000000-0000-0000-0000-000000000000"};
    const auto result = mrcudapy::parse_visible_devices(
        std::string_view(reinterpret_cast<const char*>(data), size), uuids);
    const std::set<int> distinct(result.indices.begin(), result.indices.end());
    const bool sound = distinct.size() == result.indices.size() &&
                       distinct.empty() == (result.error_code != 0) &&
                       (distinct.empty() ? !result.notes.empty()
                                         : *distinct.begin() >= 0 && *distinct.rbegin() < 3);
    if (!sound) std::abort();
    return 0;
}
