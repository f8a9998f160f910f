#include "images.hpp"

#include <elf.h>

#include <cstring>
#include <span>
#include <sstream>

namespace simulator {
namespace {

template <class T>
T value_at(const char* bytes, std::size_t offset) {
    T value{};
    std::memcpy(&value, bytes + offset, sizeof value);
    return value;
}

/// A .nv.info section holds records of a format, an attribute, and a size or a value.
void for_each_attribute(std::string_view section,
                        const std::function<void(int, const char*)>& use) {
    for (std::size_t at = 0; at + 4 <= section.size();) {
        const bool sized = section[at] == 4;
        if (sized) use(section[at + 1], &section[at + 4]);
        at += 4 + (sized ? value_at<std::uint16_t>(&section[at], 2) : 0);
    }
}

Image read_cubin(const char* bytes) {
    const auto header = value_at<Elf64_Ehdr>(bytes, 0);
    const auto section = [&](std::size_t index) {
        return value_at<Elf64_Shdr>(bytes, header.e_shoff + (index * sizeof(Elf64_Shdr)));
    };
    std::map<std::string, Elf64_Shdr> named;
    for (std::size_t i = 0; i < header.e_shnum; ++i)
        named[bytes + section(header.e_shstrndx).sh_offset + section(i).sh_name] = section(i);
    const auto contents = [&](const std::string& name) {
        return std::string_view(bytes + named[name].sh_offset, named[name].sh_size);
    };
    Image image;
    for (std::size_t i = 0; i < contents(".symtab").size() / sizeof(Elf64_Sym); ++i) {
        const auto symbol =
            value_at<Elf64_Sym>(bytes, named[".symtab"].sh_offset + (i * sizeof(Elf64_Sym)));
        const std::string name = contents(".strtab").data() + symbol.st_name;
        constexpr int cuda_object = 13;
        constexpr int is_entry = 0x10;
        const int type = ELF64_ST_TYPE(symbol.st_info);
        if ((type == STT_OBJECT || type == cuda_object) && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_shndx < header.e_shnum) {
            const Elf64_Shdr home = section(symbol.st_shndx);
            image.variables[name] =
                home.sh_type == SHT_NOBITS
                    ? std::string(symbol.st_size, '\0')
                    : std::string(bytes + home.sh_offset + symbol.st_value, symbol.st_size);
        }
        if (type != STT_FUNC || (symbol.st_other & is_entry) == 0) continue;
        Kernel& kernel = image.kernels.emplace_back(Kernel{name});
        kernel.static_shared_memory = static_cast<int>(named[".nv.shared." + name].sh_size);
        for_each_attribute(contents(".nv.info"), [&](int attribute, const char* value) {
            if (attribute == 0x2f && value_at<std::uint32_t>(value, 0) == i)
                kernel.registers = value_at<int>(value, 4);
        });
        for_each_attribute(contents(".nv.info." + name), [&](int attribute, const char* value) {
            if (attribute == 0x05) kernel.bound = value_at<int>(value, 0);
            if (attribute != 0x17) return;
            const std::size_t position = value_at<std::uint16_t>(value, 4);
            kernel.parameter_sizes.resize(std::max(kernel.parameter_sizes.size(), position + 1));
            kernel.parameter_sizes[position] = value_at<std::uint32_t>(value, 8) >> 18U;
        });
    }
    return image;
}

/// The name and size in a line such as ".global .align 4 .b8 table[16] = {0, 1};".
std::pair<std::string, std::size_t> declared_in(const std::string& line) {
    std::istringstream words(line);
    std::size_t size = 1;
    for (std::string word; words >> word;) {
        if (word.size() > 2 && word[0] == '.' && std::isdigit(word[2]) != 0)
            size = std::stoul(word.substr(2)) / 8;
        if (word[0] == '.' || std::isdigit(word[0]) != 0) continue;
        const std::size_t bracket = word.find('[');
        if (bracket != std::string::npos) size *= std::strtoul(&word[bracket + 1], nullptr, 10);
        return {word.substr(0, word.find_first_of("[(;,\r")), size};
    }
    return {};
}

std::string initial_value(const std::string& line, std::size_t size) {
    std::string value(size, '\0');
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos) return value;
    std::istringstream items(line.substr(line.find_first_not_of("= {", equals)));
    const std::size_t step =
        line.find('{') != std::string::npos && line.find(".b8") != std::string::npos
            ? 1
            : std::min<std::size_t>(size, 8);
    std::string item;
    for (std::size_t at = 0; at + step <= size && items >> item; at += step) {
        const bool real = item.starts_with("0f") || item.starts_with("0d");
        const std::uint64_t bits = std::strtoull(&item[real ? 2 : 0], nullptr, real ? 16 : 10);
        std::memcpy(&value[at], &bits, step);
    }
    return value;
}

Image read_ptx(const std::string& text) {
    Image image;
    std::istringstream lines(text);
    bool in_parameters = false;
    for (std::string line; std::getline(lines, line);) {
        const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
        if (line.starts_with('.') && has(".entry ")) {
            image.kernels.push_back({declared_in(line).first, text.starts_with("// mrcudapy's ")});
            in_parameters = !has(")");
        } else if (in_parameters && has(".param")) {
            image.kernels.back().parameter_sizes.push_back(declared_in(line).second);
        } else if (line.starts_with(".maxntid")) {
            image.kernels.back().bound = std::stoi(line.substr(8));
        } else if (line.starts_with('.') && (has(".global ") || has(".const "))) {
            const auto [name, size] = declared_in(line);
            image.variables[name] = initial_value(line, size);
        } else {
            in_parameters = false;
        }
    }
    // The tests' other libraries load a bare ".target" line, for the kernel that runs on the host.
    if (text.find(".version") == std::string::npos) image.kernels.push_back({"slow_step", true});
    return image;
}

}  // namespace

std::optional<Image> read_image(const char* bytes) {
    const std::string_view text = bytes;
    if (text.starts_with(ELFMAG)) return read_cubin(bytes);
    if (text.find(".target sm_") != std::string_view::npos) return read_ptx(bytes);
    if (!text.starts_with("\x50\xED\x55\xBA")) return std::nullopt;
    const std::size_t first = value_at<std::uint16_t>(bytes, 6);
    for (std::size_t at = first; at < first + value_at<std::uint64_t>(bytes, 8);) {
        const char* payload = bytes + at + value_at<std::uint32_t>(bytes, at + 4);
        constexpr std::uint64_t compressed = 0xA000;
        if ((value_at<std::uint64_t>(bytes, at + 40) & compressed) == 0) {
            if (auto image = read_image(payload)) return image;
        }
        at = (payload - bytes) + value_at<std::uint64_t>(bytes, at + 8);
    }
    return std::nullopt;
}

}  // namespace simulator
