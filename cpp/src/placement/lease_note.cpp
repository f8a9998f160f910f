#include "placement/lease_note.hpp"

#include <algorithm>
#include <chrono>

#include "base/text.hpp"

namespace mrcudapy::detail {
namespace {

/// A piece is its position, three bytes, and a zero bit that keeps it from touching the next.
constexpr int position_shift = 25;
constexpr std::size_t max_size = 512;

Mark pointer_region(Mark subject) { return region_of(cat("note of ", subject)); }
Mark text_region(Mark id) { return region_of(cat("note ", id)); }

std::optional<std::string> read_text(const LockFolder& folder, Mark region) {
    std::string text;
    while (text.size() < max_size) {
        const Mark position = std::ssize(text) / 3;
        const auto piece =
            folder.any_mark(region + (position << position_shift), Mark{1} << position_shift);
        if (!piece || *piece == foreign_lock) break;
        for (const int shift : {17, 9, 1}) text += static_cast<char>(*piece >> shift & 0xFF);
        if (text.back() == '\0') return valid_utf8(text.substr(0, text.find('\0')));
    }
    return std::nullopt;
}

}  // namespace

void attach_note(const LockFolder& folder, const std::vector<Mark>& subjects,
                 const LeaseNote& note) {
    if (subjects.empty()) return;
    using namespace std::chrono;
    const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
    std::string text = cat(now, " ", note.count, " ", note.share, note.linked ? " 1\n" : " 0\n",
                           note.request, "\n", note.label);
    text.resize((text.size() / 3 * 3) + 3);
    const Mark id = random_bits(region_bits);
    const Mark region = text_region(id);
    for (Mark position = 0; position < std::ssize(text) / 3; ++position) {
        Mark bytes = 0;
        for (const char c : text.substr(3 * position, 3))
            bytes = bytes << 8 | static_cast<unsigned char>(c);
        folder.mark(region + (position << position_shift) + (bytes << 1));
    }
    for (const Mark subject : subjects) folder.mark(pointer_region(subject) + id);
}

std::optional<LeaseNote> read_note(const LockFolder& folder, Mark subject) {
    const auto pointer = folder.any_mark(pointer_region(subject), region_size);
    const auto text =
        pointer ? read_text(folder, text_region(*pointer % region_size)) : std::nullopt;
    if (!text) return std::nullopt;
    const auto lines = split(*text, '\n');
    const auto words = split(lines[0], ' ');
    if (lines.size() < 3 || words.size() < 4) return std::nullopt;
    const auto small = [](std::string_view word) {
        return static_cast<int>(
            std::clamp<std::uint64_t>(parse_unsigned(word).value_or(1), 1, 1024));
    };
    return LeaseNote{static_cast<double>(parse_unsigned(words[0]).value_or(0)) / 1000,
                     small(words[1]),
                     small(words[2]),
                     std::string(lines[1]),
                     text->substr(lines[0].size() + lines[1].size() + 2),
                     words[3] == "1"};
}

}  // namespace mrcudapy::detail
