#include "code/dynamic_section.hpp"

#include <algorithm>
#include <cstring>

#include "code/elf_file.hpp"

namespace mrcudapy::detail {
namespace {

/// Far more than any real file has.
constexpr std::uint64_t max_dynamic_entries = 2048;
constexpr std::uint64_t max_versions = 4096;
constexpr std::uint64_t max_table_bytes = std::uint64_t{256} << 20U;

constexpr Elf64_Half hidden_version = 0x8000;
constexpr Elf64_Half version_index = 0x7FFF;

std::string start_of(const ByteRange& table, std::uint64_t size) {
    if (size > max_table_bytes) throw Malformed("is damaged: its table of symbols has no end");
    return table.part(0, size, "table of symbols").bytes(0, size);
}

template <class T>
T element(const std::string& table, std::size_t index) {
    T value;
    std::memcpy(&value, &table[index * sizeof value], sizeof value);
    return value;
}

Elf64_Word system_v_hash(std::string_view name) {
    Elf64_Word hash = 0;
    for (const unsigned char each : name) {
        hash = (hash << 4U) + each;
        hash = (hash ^ ((hash & 0xF0000000U) >> 24U)) & 0x0FFFFFFFU;
    }
    return hash;
}

/// Each record of these lists says how far on the next one lies.
template <class Record>
void for_each_link(const ByteRange& list, std::uint64_t at, Elf64_Word Record::* next,
                   std::uint64_t& allowance, const auto& visit) {
    for (;;) {
        if (allowance-- == 0) throw Malformed("is damaged: its list of versions has no end");
        const auto record = list.get<Record>(at, "list of versions");
        visit(record, at);
        if (record.*next == 0) return;
        at += record.*next;
    }
}

}  // namespace

SymbolName::SymbolName(std::string_view name) : text(name) {
    for (const unsigned char each : name) gnu_hash = (gnu_hash * 33) + each;
}

Elf64_Sym Symbols::symbol(std::size_t index) const { return element<Elf64_Sym>(table_, index); }

std::string_view Symbols::text(std::uint64_t offset) const {
    return offset < strings_.size() ? &strings_[offset] : "";
}

Elf64_Half Symbols::version_of(std::size_t index) const {
    return versions_.empty() ? VER_NDX_GLOBAL : element<Elf64_Half>(versions_, index);
}

std::vector<Symbols::Import> Symbols::imports() const {
    std::vector<Import> found;
    for (std::size_t i = 1; i < count(); ++i) {
        const Elf64_Sym each = symbol(i);
        if (each.st_shndx != SHN_UNDEF || ELF64_ST_BIND(each.st_info) != STB_GLOBAL) continue;
        const auto version = needed_.find(version_of(i) & version_index);
        found.push_back(
            {text(each.st_name), version == needed_.end() ? nullptr : &version->second});
    }
    return found;
}

bool Symbols::is_match(std::size_t index, std::string_view name, std::string_view version) const {
    const Elf64_Sym each = symbol(index);
    if (each.st_shndx == SHN_UNDEF || ELF64_ST_BIND(each.st_info) == STB_LOCAL ||
        text(each.st_name) != name)
        return false;
    const Elf64_Half its = version_of(index);
    const bool hidden = (its & hidden_version) != 0;
    // With no version asked for, the loader takes the default one, or else the oldest.
    if (version.empty()) return !hidden || (its & version_index) <= 2;
    const auto named = defined_.find(its & version_index);
    return named == defined_.end() ? !hidden : named->second == version;
}

bool Symbols::defines(const SymbolName& name, std::string_view version) const {
    if (buckets_.empty()) return false;
    const Elf64_Word hash = first_hashed_ ? name.gnu_hash : system_v_hash(name.text);
    std::size_t at = element<Elf64_Word>(buckets_, hash % (buckets_.size() / sizeof hash));
    const std::size_t first = first_hashed_.value_or(0);
    // A damaged chain may be a loop.
    for (std::size_t left = count(); left > 0 && at > 0 && at >= first && at < count(); --left) {
        if ((at - first) * sizeof hash >= chains_.size()) break;
        const auto link = element<Elf64_Word>(chains_, at - first);
        if ((!first_hashed_ || link / 2 == hash / 2) && is_match(at, name.text, version))
            return true;
        if (first_hashed_ && link % 2 == 1) break;
        at = first_hashed_ ? at + 1 : link;
    }
    return false;
}

bool Symbols::offers(std::string_view version) const {
    return defined_.empty() ||
           std::ranges::any_of(defined_, [&](const auto& each) { return each.second == version; });
}

std::optional<DynamicSection> DynamicSection::of(const ByteRange& bytes) {
    const Elf64_Ehdr header = elf_header(bytes);
    if (header.e_type != ET_DYN && header.e_type != ET_EXEC) return std::nullopt;
    DynamicSection section(bytes);
    section.machine_ = header.e_machine;
    std::optional<ByteRange> entries;
    const ByteRange table =
        bytes.part(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), "list of segments");
    for (std::uint64_t at = 0; at < table.size(); at += sizeof(Elf64_Phdr)) {
        const auto segment = table.get<Elf64_Phdr>(at, "list of segments");
        section.has_interpreter_ |= segment.p_type == PT_INTERP;
        section.executable_stack_ |=
            segment.p_type == PT_GNU_STACK && (segment.p_flags & PF_X) != 0;
        if (segment.p_filesz == 0 || (segment.p_type != PT_LOAD && segment.p_type != PT_DYNAMIC))
            continue;
        const ByteRange contents = bytes.part(segment.p_offset, segment.p_filesz, "code or data");
        if (segment.p_type == PT_DYNAMIC) entries = contents;
        if (segment.p_type == PT_LOAD) section.segments_.push_back(segment);
    }
    if (!entries) return std::nullopt;
    for (auto& all = section.entries_; all.empty() || all.back().d_tag != DT_NULL;) {
        if (all.size() == max_dynamic_entries)
            throw Malformed("is damaged: its list of libraries has no end");
        all.push_back(entries->get<Elf64_Dyn>(all.size() * sizeof(Elf64_Dyn), "list of libraries"));
    }
    return section;
}

std::optional<std::uint64_t> DynamicSection::value(std::int64_t tag) const {
    const auto entry = std::ranges::find(entries_, tag, &Elf64_Dyn::d_tag);
    return entry == entries_.end() ? std::nullopt : std::optional(entry->d_un.d_val);
}

std::optional<ByteRange> DynamicSection::table(std::int64_t tag) const {
    const auto address = value(tag);
    if (!address) return std::nullopt;
    for (const Elf64_Phdr& segment : segments_) {
        const std::uint64_t inside = *address - segment.p_vaddr;
        if (inside < segment.p_filesz)
            return bytes_.part(segment.p_offset + inside, segment.p_filesz - inside, "data");
    }
    throw Malformed("is damaged: a table that the loader needs lies outside it");
}

ByteRange DynamicSection::strings() const {
    if (const auto found = table(DT_STRTAB)) return *found;
    throw Malformed("is damaged: it has no table of names");
}

LoaderNeeds DynamicSection::needs() const {
    LoaderNeeds needs{machine_};
    const ByteRange names = strings();
    for (const Elf64_Dyn& entry : entries_) {
        const std::uint64_t offset = entry.d_un.d_val;
        if (entry.d_tag == DT_NEEDED) needs.libraries.push_back(names.text(offset).substr(0, 4096));
        if (entry.d_tag == DT_SONAME) needs.soname = names.text(offset);
        if (entry.d_tag == DT_RPATH) needs.rpath = names.text(offset);
        if (entry.d_tag == DT_RUNPATH) needs.runpath = names.text(offset);
    }
    needs.is_program = has_interpreter_ && needs.soname.empty();  // glibc can be run too.
    needs.executable_stack = executable_stack_;
    return needs;
}

std::uint64_t DynamicSection::read_hashes(Symbols& symbols) const {
    const auto gnu = table(DT_GNU_HASH);
    const auto hashes = gnu ? gnu : table(DT_HASH);
    if (!hashes) return 0;
    const auto word = [&](std::uint64_t index) -> std::uint64_t {
        return hashes->get<Elf64_Word>(index * 4, "table of hashes");
    };
    const auto words = [&](std::uint64_t index, std::uint64_t count) {
        return start_of(hashes->part(index * 4, count * 4, "table of hashes"), count * 4);
    };
    const std::uint64_t buckets = word(0);
    const std::uint64_t chains_at = (gnu ? 4 + (2 * word(2)) : 2) + buckets;
    symbols.buckets_ = words(chains_at - buckets, buckets);
    if (!gnu) {
        symbols.chains_ = words(chains_at, word(1));
        return word(1);
    }
    const std::uint64_t first = symbols.first_hashed_.emplace(word(1));
    std::uint64_t last = 0;
    for (std::size_t i = 0; i < buckets; ++i)
        last = std::max<std::uint64_t>(last, element<Elf64_Word>(symbols.buckets_, i));
    if (last < first) {
        // GNU's linker does not count the symbols of a file that defines none. Their names follow.
        const std::uint64_t entries = value(DT_SYMTAB).value_or(0);
        const std::uint64_t names = value(DT_STRTAB).value_or(0);
        return first == 1 && names > entries ? (names - entries) / sizeof(Elf64_Sym) : first;
    }
    while (word(chains_at + last - first) % 2 == 0) ++last;
    symbols.chains_ = words(chains_at, last + 1 - first);
    return last + 1;
}

void DynamicSection::read_versions(Symbols& symbols) const {
    std::uint64_t allowance = max_versions;
    const auto name = [&](Elf64_Word at) { return std::string(symbols.text(at).substr(0, 4096)); };
    if (const auto list = table(DT_VERNEED)) {
        const auto add_library = [&](const Elf64_Verneed& library, std::uint64_t at) {
            for_each_link(*list, at + library.vn_aux, &Elf64_Vernaux::vna_next, allowance,
                          [&](const Elf64_Vernaux& each, std::uint64_t) {
                              symbols.needed_[each.vna_other & version_index] = {
                                  name(each.vna_name), name(library.vn_file),
                                  (each.vna_flags & VER_FLG_WEAK) != 0};
                          });
        };
        for_each_link(*list, 0, &Elf64_Verneed::vn_next, allowance, add_library);
    }
    if (const auto list = table(DT_VERDEF)) {
        for_each_link(*list, 0, &Elf64_Verdef::vd_next, allowance,
                      [&](const Elf64_Verdef& each, std::uint64_t at) {
                          if ((each.vd_flags & VER_FLG_BASE) != 0) return;
                          symbols.defined_[each.vd_ndx & version_index] =
                              name(list->get<Elf64_Verdaux>(at + each.vd_aux, "version").vda_name);
                      });
    }
}

Symbols DynamicSection::symbols() const {
    Symbols symbols;
    const auto entries = table(DT_SYMTAB);
    if (!entries) throw Malformed("is damaged: it has no table of symbols");
    const std::uint64_t count = read_hashes(symbols);
    symbols.table_ = start_of(*entries, count * sizeof(Elf64_Sym));
    symbols.strings_ = start_of(strings(), value(DT_STRSZ).value_or(0));
    if (const auto versions = table(DT_VERSYM))
        symbols.versions_ = start_of(*versions, count * sizeof(Elf64_Half));
    read_versions(symbols);
    return symbols;
}

}  // namespace mrcudapy::detail
