// Any text is a machine, or is refused with std::invalid_argument.

#include <cstdint>
#include <mrcudapy/testing.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string text(reinterpret_cast<const char*>(data), size);
    if (text.find("base") != std::string::npos) return 0;  // It would read any file.
    try {
        mrcudapy::testing::use_machine(text + "\n");
    } catch (const std::invalid_argument&) {
        return 0;
    }
    return 0;
}
