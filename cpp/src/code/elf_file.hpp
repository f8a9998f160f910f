#pragma once

#include <elf.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "code/byte_range.hpp"

namespace mrcudapy::detail {

/// What an ELF file asks of the dynamic loader.
struct LoaderNeeds {
    int machine = EM_NONE;
    std::string soname;
    std::vector<std::string> libraries;
    std::string rpath;
    std::optional<std::string> runpath;
};

/// A 64-bit little-endian ELF file. It keeps nothing that grows with the file.
class ElfFile {
public:
    explicit ElfFile(const ByteRange& bytes);

    const Elf64_Ehdr& header() const { return header_; }
    std::uint64_t section_count() const { return table_.size() / sizeof(Elf64_Shdr); }
    Elf64_Shdr section(std::uint64_t index) const;
    /// Enough of it to tell it from the names that we look for.
    std::string name_of(const Elf64_Shdr& section) const;
    ByteRange contents(const Elf64_Shdr& section) const;

    LoaderNeeds loader_needs() const;
    /// The addresses that will be in the pointers at `offsets` of section `index`, before the
    /// file's own base address is added. In an object, they are offsets in the target's section.
    std::set<std::uint64_t> pointers(std::uint64_t index, std::set<std::uint64_t> offsets) const;

private:
    ByteRange bytes_;
    Elf64_Ehdr header_;
    ByteRange table_;
    ByteRange names_;
};

}  // namespace mrcudapy::detail
