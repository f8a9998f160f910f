#include "code/fatbin.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "code/architectures.hpp"

namespace mrcudapy::detail {
namespace {

struct ContainerHeader {
    std::array<char, 4> magic;
    std::uint16_t version;
    std::uint16_t header_size;
    std::uint64_t entries_size;
};

struct EntryHeader {
    std::uint16_t kind;
    std::uint16_t unused_2;
    std::uint32_t header_size;
    std::uint64_t payload_size;
    std::uint64_t unused_16;
    /// Of the PTX language, or of the cubin format.
    std::uint16_t minor;
    std::uint16_t major;
    std::uint32_t architecture;
    std::uint64_t unused_32;
    std::uint64_t flags;
    std::uint64_t unused_48;
    /// 0 unless it is compressed.
    std::uint64_t unpacked_size;
};

constexpr int kind_ptx = 1;
constexpr int kind_cubin = 2;
constexpr int kind_lto = 8;
constexpr std::uint64_t flag_zstd = 0x8000;
constexpr std::uint64_t flag_a = 0x100000;
constexpr std::uint64_t flag_f = 0x200000;

constexpr std::size_t max_images = 256;
/// The three directives that open all PTX leave no room for a kernel in this many bytes.
constexpr std::uint64_t empty_ptx_size = 64;
/// Cubins with no kernel have under 2 KiB.
constexpr std::uint64_t tiny_size = 8192;

bool plausible(std::uint32_t architecture) { return architecture >= 10 && architecture <= 999; }

/// PTX 7.8 came with CUDA 11.8. CUDA 12.5 and 12.6 share PTX 8.5. Every driver takes PTX 6.
std::optional<Version> cuda_of_ptx(int major, int minor) {
    if (major < 7) return std::nullopt;
    return Version{major + 4, major == 8 && minor > 5 ? minor + 1 : minor};
}

CodeImage image_of(const EntryHeader& entry) {
    const char* flagged = (entry.flags & flag_f) != 0 ? "f" : "";
    const std::string target = cat(entry.architecture, (entry.flags & flag_a) != 0 ? "a" : flagged);
    const bool zstd = (entry.flags & flag_zstd) != 0;
    if (!plausible(entry.architecture)) return {"unknown"};
    if (entry.kind == kind_lto) return {"lto_" + target, std::nullopt, zstd};
    if (entry.kind == kind_ptx && entry.major < 90 && entry.minor < 90)
        return {"compute_" + target, cuda_of_ptx(entry.major, entry.minor), zstd};
    if (entry.kind != kind_cubin || entry.major != 1 || entry.minor > 8) return {"unknown"};
    // Format 1.8 came with CUDA 12.8 for Blackwell, and with CUDA 13 for the rest.
    const Version since = entry.architecture >= 100 ? Version{12, 8} : Version{13, 0};
    return {"sm_" + target, entry.minor == 8 ? std::optional(since) : std::nullopt, zstd};
}

bool lacks_instructions(const ByteRange& payload) {
    if (payload.bytes(0, SELFMAG) != ELFMAG) return false;
    const ElfFile cubin(payload);
    for (std::uint64_t i = 0; i < cubin.section_count(); ++i) {
        if ((cubin.section(i).sh_flags & SHF_EXECINSTR) != 0) return false;
    }
    return true;
}

void read_entries(const ByteRange& entries, Container& container) {
    for (std::uint64_t at = 0; at < entries.size();) {
        const auto entry = entries.get<EntryHeader>(at, "GPU code");
        if (entry.header_size < sizeof entry || container.images.size() == max_images)
            throw Malformed("has GPU code in an unknown layout");
        const ByteRange payload =
            entries.part(at + entry.header_size, entry.payload_size, "GPU code");
        const std::uint64_t size = entry.unpacked_size != 0 ? entry.unpacked_size : payload.size();
        container.tiny &= size <= tiny_size;
        container.empty |= entry.kind == kind_ptx && size <= empty_ptx_size;
        container.empty |= entry.kind == kind_cubin && at == 0 && container.tiny &&
                           entry.unpacked_size == 0 && lacks_instructions(payload);
        container.images.push_back(image_of(entry));
        at += entry.header_size + entry.payload_size;
    }
    container.empty |= container.images.empty();
}

std::uint64_t after_padding(const ByteRange& fatbin, std::uint64_t at) {
    for (std::uint64_t block = 64; at < fatbin.size(); block = 65536) {
        const std::string bytes = fatbin.bytes(at, block);
        if (const auto first = bytes.find_first_not_of('\0'); first != std::string::npos)
            return at + first;
        at += bytes.size();
    }
    return at;
}

/// .nv.compat is a row of {format, attribute, 16-bit value}. In format 4 the value is a length.
bool marked_specific(const ByteRange& compat) {
    struct Attribute {
        std::uint8_t format;
        std::uint8_t id;
        std::uint16_t value;
    };
    for (std::uint64_t at = 0; at < std::min(compat.size(), tiny_size);) {
        const auto each = compat.get<Attribute>(at, "GPU code");
        if (each.id == 9) return each.value != 0;
        at += sizeof each + (each.format == 4 ? each.value : 0);
    }
    return false;
}

}  // namespace

void for_each_container(const ByteRange& fatbin, const std::function<void(Container)>& visit) {
    for (std::uint64_t at = after_padding(fatbin, 0); at < fatbin.size();) {
        const auto header = fatbin.get<ContainerHeader>(at, "GPU code");
        if (!std::ranges::equal(header.magic, fatbin_magic) || header.version != 1 ||
            header.header_size != sizeof header)
            throw Malformed("has GPU code in an unknown layout");
        Container container{at};
        read_entries(fatbin.part(at + sizeof header, header.entries_size, "GPU code"), container);
        visit(std::move(container));
        at = after_padding(fatbin, at + sizeof header + header.entries_size);
    }
}

CodeImage cubin_image(const ElfFile& cubin) {
    const std::uint32_t flags = cubin.header().e_flags;
    const int abi = cubin.header().e_ident[EI_ABIVERSION];
    const std::uint32_t architecture = (abi == 7 ? flags : flags >> 8U) & 0xFFU;
    if ((abi != 7 && abi != 8) || !plausible(architecture))
        throw Malformed("is a cubin in an unknown layout");
    bool specific = (flags & (abi == 7 ? 0x800U : 0x8U)) != 0;
    std::optional<Version> since;
    for (std::uint64_t i = 0; i < cubin.section_count(); ++i) {
        const Elf64_Shdr section = cubin.section(i);
        const std::string name = cubin.name_of(section);
        if (name == ".nv.compat") specific |= marked_specific(cubin.contents(section));
        if (name == ".note.nv.cuinfo") since = {13, 0};
    }
    return {cat("sm_", architecture, specific ? "a" : ""), since};
}

std::optional<CodeImage> ptx_image(const ByteRange& file) {
    const std::string start = file.bytes(0, 4096);
    std::vector<std::string_view> version;
    for (std::string_view line : split(start, '\n')) {
        line = trim(line.substr(0, line.find("//")));
        if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
        if (line.empty()) continue;
        if (version.empty()) {
            if (!line.starts_with(".version")) return std::nullopt;
            version = split(trim(line.substr(8)), '.');
            continue;
        }
        const std::size_t name = line.find("sm_");
        const auto major = parse_unsigned(version.front());
        const auto minor = parse_unsigned(version.back());
        if (!line.starts_with(".target") || name == std::string_view::npos || !major || !minor ||
            std::max(*major, *minor) >= 90)
            break;
        CodeImage image{cat("compute_", trim(split(line.substr(name + 3), ',').front())),
                        cuda_of_ptx(static_cast<int>(*major), static_cast<int>(*minor))};
        try {
            std::ignore = Architecture(image.architecture);
        } catch (const std::invalid_argument&) {
            break;
        }
        return image;
    }
    if (version.empty()) return std::nullopt;
    throw Malformed("is PTX whose version or target is unknown");
}

}  // namespace mrcudapy::detail
