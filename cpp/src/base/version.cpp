#include "mrcudapy/version.hpp"

#include "base/text.hpp"

namespace mrcudapy {

std::string to_string(Version version) { return detail::cat(version.major, ".", version.minor); }

bool detail::MRCUDAPY_VERSION_MARK() noexcept { return true; }

std::string_view library_version() noexcept { return MRCUDAPY_VERSION; }

}  // namespace mrcudapy
