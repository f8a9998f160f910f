#include "code/byte_range.hpp"

#include <algorithm>
#include <bit>

#include "base/text.hpp"

namespace mrcudapy::detail {

static_assert(std::endian::native == std::endian::little, "headers are read as they lie");

ByteRange ByteRange::part(std::uint64_t offset, std::uint64_t size, std::string_view what) const {
    if (offset > size_ || size > size_ - offset)
        throw Malformed(cat("is cut short or damaged: its ", what, " is incomplete"));
    ByteRange inside = *this;
    inside.start_ += offset;
    inside.size_ = size;
    return inside;
}

std::string ByteRange::bytes(std::uint64_t offset, std::uint64_t limit) const {
    std::string found(std::min(limit, size_ - std::min(offset, size_)), '\0');
    if (!found.empty()) (*read_at_)(start_ + offset, found);
    return found;
}

std::string ByteRange::text(std::uint64_t offset) const {
    for (const std::uint64_t limit : {128, 65536}) {
        const std::string found = bytes(offset, limit);
        if (const auto end = found.find('\0'); end != std::string::npos)
            return found.substr(0, end);
    }
    throw Malformed("is cut short or damaged: a name in it has no end");
}

}  // namespace mrcudapy::detail
