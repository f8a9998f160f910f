#include "code/elf_file.hpp"

#include <algorithm>

namespace mrcudapy::detail {
namespace {

/// Far more than any real file has.
constexpr std::uint64_t max_dynamic_entries = 2048;

Elf64_Ehdr checked_header(const ByteRange& bytes) {
    const auto header = bytes.get<Elf64_Ehdr>(0, "ELF header");
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        throw Malformed("is not for a 64-bit little-endian machine, so its layout is unknown");
    if (header.e_shoff == 0 || header.e_shentsize != sizeof(Elf64_Shdr))
        throw Malformed("has no section table, so its GPU code cannot be found");
    return header;
}

/// A count that does not fit the header is kept in the first section.
ByteRange section_table(const ByteRange& bytes, const Elf64_Ehdr& header) {
    const auto first = bytes.get<Elf64_Shdr>(header.e_shoff, "section table");
    const std::uint64_t count = header.e_shnum != 0 ? header.e_shnum : first.sh_size;
    return bytes.part(header.e_shoff, std::min(count, bytes.size()) * sizeof first,
                      "section table");
}

}  // namespace

ElfFile::ElfFile(const ByteRange& bytes)
    : bytes_(bytes),
      header_(checked_header(bytes)),
      table_(section_table(bytes, header_)),
      names_(contents(
          section(header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : section(0).sh_link))) {}

Elf64_Shdr ElfFile::section(std::uint64_t index) const {
    return table_.get<Elf64_Shdr>(index * sizeof(Elf64_Shdr), "section table");
}

std::string ElfFile::name_of(const Elf64_Shdr& section) const {
    const std::string start = names_.bytes(section.sh_name, 24);
    if (start.empty()) throw Malformed("is damaged: a section has no name");
    return start.substr(0, start.find('\0'));
}

ByteRange ElfFile::contents(const Elf64_Shdr& section) const {
    return bytes_.part(section.sh_offset, section.sh_size, "data");
}

LoaderNeeds ElfFile::loader_needs() const {
    LoaderNeeds needs{header_.e_machine};
    std::uint64_t index = header_.e_type == ET_REL ? section_count() : 0;
    while (index < section_count() && section(index).sh_type != SHT_DYNAMIC) ++index;
    if (index == section_count()) return needs;

    // All entries first: in a wheel, going back and forth between two sections is dear.
    const ByteRange table = contents(section(index));
    const ByteRange strings = contents(section(section(index).sh_link));
    std::vector<Elf64_Dyn> entries;
    while (entries.empty() || entries.back().d_tag != DT_NULL) {
        if (entries.size() == max_dynamic_entries)
            throw Malformed("is damaged: its list of libraries has no end");
        entries.push_back(
            table.get<Elf64_Dyn>(entries.size() * sizeof(Elf64_Dyn), "list of libraries"));
    }
    for (const Elf64_Dyn& entry : entries) {
        const std::uint64_t offset = entry.d_un.d_val;
        if (entry.d_tag == DT_NEEDED)
            needs.libraries.push_back(strings.text(offset).substr(0, 4096));
        if (entry.d_tag == DT_SONAME) needs.soname = strings.text(offset);
        if (entry.d_tag == DT_RPATH) needs.rpath = strings.text(offset);
        if (entry.d_tag == DT_RUNPATH) needs.runpath = strings.text(offset);
    }
    return needs;
}

std::set<std::uint64_t> ElfFile::pointers(std::uint64_t index,
                                          std::set<std::uint64_t> offsets) const {
    const Elf64_Shdr holder = section(index);
    std::set<std::uint64_t> found;
    std::erase_if(offsets, [&](std::uint64_t offset) {
        const auto stored = contents(holder).get<std::uint64_t>(offset, "data");
        if (stored != 0) found.insert(stored);
        return stored != 0;
    });
    // Some linkers leave the value in the relocation alone.
    for (std::uint64_t i = 0; i < section_count() && !offsets.empty(); ++i) {
        const Elf64_Shdr table = section(i);
        if (table.sh_type != SHT_RELA || (header_.e_type == ET_REL && table.sh_info != index))
            continue;
        const ByteRange entries = contents(table);
        for (std::uint64_t at = 0; at < entries.size(); at += sizeof(Elf64_Rela)) {
            const auto entry = entries.get<Elf64_Rela>(at, "relocation table");
            if (offsets.erase(entry.r_offset - holder.sh_addr) != 0) found.insert(entry.r_addend);
        }
        break;  // The first is the section's own, or the loader's.
    }
    return found;
}

}  // namespace mrcudapy::detail
