#pragma once

#include <elf.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "code/byte_range.hpp"

// An ELF file as the dynamic loader sees it: through its segments, with no use for its sections.

namespace mrcudapy::detail {

/// What a file asks of the dynamic loader.
struct LoaderNeeds {
    int machine = EM_NONE;
    bool is_program = false;
    std::string soname;
    std::vector<std::string> libraries;
    std::string rpath;
    std::optional<std::string> runpath;
    bool executable_stack = false;
};

/// A version of a library's interface, such as GLIBC_2.34.
struct NeededVersion {
    std::string name;
    std::string library;
    bool weak = false;
};

/// A symbol's name, hashed once for all the files in which it is looked for.
struct SymbolName {
    explicit SymbolName(std::string_view name);

    std::string_view text;
    Elf64_Word gnu_hash = 5381;
};

/// What a file defines, and what it leaves to others.
class Symbols {
public:
    struct Import {
        std::string_view name;
        /// Null if any version will do.
        const NeededVersion* version;
    };

    /// Those that it cannot do without. They point into this object.
    std::vector<Import> imports() const;
    const std::map<int, NeededVersion>& needed_versions() const { return needed_; }

    /// With no `version`, whether a file that asks for none would get it.
    bool defines(const SymbolName& name, std::string_view version) const;
    /// A library with no versions at all satisfies any.
    bool offers(std::string_view version) const;

private:
    friend class DynamicSection;

    std::size_t count() const { return table_.size() / sizeof(Elf64_Sym); }
    Elf64_Sym symbol(std::size_t index) const;
    std::string_view text(std::uint64_t offset) const;
    Elf64_Half version_of(std::size_t index) const;
    bool is_match(std::size_t index, std::string_view name, std::string_view version) const;

    std::string table_;
    std::string strings_;
    std::string versions_;
    std::map<int, NeededVersion> needed_;
    std::map<int, std::string> defined_;
    /// The file's own hash table. In GNU's kind, the chains start at this symbol.
    std::string buckets_;
    std::string chains_;
    std::optional<std::uint64_t> first_hashed_;
};

class DynamicSection {
public:
    /// Null for a file that the loader has nothing to do with, such as an object.
    static std::optional<DynamicSection> of(const ByteRange& bytes);

    LoaderNeeds needs() const;
    Symbols symbols() const;

private:
    explicit DynamicSection(const ByteRange& bytes) : bytes_(bytes) {}

    std::optional<std::uint64_t> value(std::int64_t tag) const;
    /// From the address that `tag` gives to the end of its segment.
    std::optional<ByteRange> table(std::int64_t tag) const;
    ByteRange strings() const;
    /// Gives the number of symbols, which no entry does.
    std::uint64_t read_hashes(Symbols& symbols) const;
    void read_versions(Symbols& symbols) const;

    ByteRange bytes_;
    int machine_ = EM_NONE;
    bool has_interpreter_ = false;
    bool executable_stack_ = false;
    std::vector<Elf64_Phdr> segments_;
    std::vector<Elf64_Dyn> entries_;
};

}  // namespace mrcudapy::detail
