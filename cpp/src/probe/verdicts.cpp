#include "probe/verdicts.hpp"

#include "base/text.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/quarantine.hpp"

namespace mrcudapy::detail {

std::optional<std::string> try_to_quarantine(const Gpu& gpu, const std::string& reason) {
    try {
        quarantine(gpu, reason.substr(0, 990));
        return std::nullopt;
    } catch (const FileError& error) {
        return valid_utf8(cat(error.path1().native(), ": ", error.cause()));
    } catch (const std::invalid_argument& error) {
        return error.what();
    }
}

}  // namespace mrcudapy::detail
