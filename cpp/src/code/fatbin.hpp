#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "code/byte_range.hpp"
#include "code/elf_file.hpp"

// NVIDIA's containers of GPU code. Their layout is not documented: this is what nvcc 11 to 13
// write, and anything else is Malformed or "unknown". Nothing needs to be decompressed.
//
// A fatbin is a row of containers with zeros between them, one for each translation unit. A
// container is a row of entries, one for each image.

namespace mrcudapy::detail {

constexpr std::string_view fatbin_magic = "\x50\xED\x55\xBA";

struct Container {
    /// In the fatbin.
    std::uint64_t offset = 0;
    std::vector<CodeImage> images;
    /// Whether an image shows that the unit has no kernel. A compressed cubin cannot show that.
    bool empty = false;
    /// Whether every image is as small as one with no kernel.
    bool tiny = true;
};

void for_each_container(const ByteRange& fatbin, const std::function<void(Container)>& visit);

/// The image that a bare cubin is.
CodeImage cubin_image(const ElfFile& cubin);

/// The image that a file of PTX text is, if it is one.
std::optional<CodeImage> ptx_image(const ByteRange& file);

}  // namespace mrcudapy::detail
