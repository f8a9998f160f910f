#include "snapshot/json_text.hpp"

#include <iconv.h>

#include <algorithm>

#include "base/text.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {
namespace {

constexpr std::size_t max_depth = 32;

/// In units of a number, which takes 16 bytes; text and containers take about five. It is over
/// twice what a snapshot of 576 GPUs needs.
constexpr std::size_t max_weight = 6'000'000;

/// Builds the document, and knows where it is, which nlohmann's own builder does not.
class Builder final : public nlohmann::json_sax<JsonIn> {
public:
    explicit Builder(JsonIn& root) : root_(root) {}

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(number_integer_t value) override { return add(value); }
    bool number_unsigned(number_unsigned_t value) override { return add(value); }
    bool number_float(number_float_t value, const string_t& /*text*/) override {
        return add(value);
    }
    bool string(string_t& value) override { return add(std::move(value)); }
    bool binary(binary_t& /*value*/) override { return false; }
    bool start_object(std::size_t /*size*/) override { return add(JsonIn::object()); }
    bool start_array(std::size_t /*size*/) override { return add(JsonIn::array()); }
    bool end_object() override { return end_array(); }

    bool end_array() override {
        open_.pop_back();
        return true;
    }

    bool key(string_t& name) override {
        weight_ += 5;
        open_.back().key = name;
        if (open_.back().value->contains(name)) stop("this key appears twice");
        return true;
    }

    bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                     const JsonIn::exception& error) override {
        if (open_.empty() && weight_ > 0) {
            throw SnapshotError(
                "not valid JSON: more follows the first snapshot. Give each machine its own file, "
                "and do not append to one");
        }
        std::string_view message = error.what();
        message.remove_prefix(message.find(']') + 2);
        const bool cut = message.find("unexpected end of input") != std::string_view::npos ||
                         message.find("missing closing quote") != std::string_view::npos;
        if (cut) stop("the text is cut short. Was it still being written, or the disk full?");
        stop(cat("not valid JSON: ", printable(message.substr(0, 200))));
    }

private:
    struct Level {
        JsonIn* value;
        std::string key;
    };

    bool add(JsonIn value) {
        weight_ += value.is_string() || value.is_structured() ? 5 : 1;
        if (weight_ > max_weight)
            throw SnapshotError("it holds more values than any snapshot does");
        JsonIn* slot = &root_;
        if (!open_.empty()) {
            JsonIn& parent = *open_.back().value;
            slot = parent.is_array() ? &parent.emplace_back() : &parent[open_.back().key];
        }
        *slot = std::move(value);
        if (slot->is_structured()) open_.push_back({slot});
        if (open_.size() > max_depth) stop(cat("nested more than ", max_depth, " levels deep"));
        return true;
    }

    [[noreturn]] void stop(std::string_view problem) const {
        std::string place;
        for (const Level& level : open_) {
            if (level.value->is_array() && !level.value->empty())
                place += cat("[", level.value->size() - 1, "]");
            if (!level.key.empty())
                place += cat(place.empty() ? "" : ".", printable(level.key.substr(0, 60)));
        }
        throw SnapshotError(cat(place, place.empty() ? "" : ": ", problem));
    }

    JsonIn& root_;
    std::vector<Level> open_;
    std::size_t weight_ = 0;
};

std::string from_utf16(std::string bytes) {
    std::string text(bytes.size() * 2, '\0');
    char* in = bytes.data();
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) == -1)
        throw SnapshotError("this system cannot read UTF-16; save it as UTF-8");
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    if (in_left != 0) throw SnapshotError(cat("not valid UTF-16 at byte ", bytes.size() - in_left));
    text.resize(text.size() - out_left);
    return text;
}

void print(const JsonOut& value, const std::string& indent, std::string& out) {
    if (!value.is_structured() || value.empty()) {
        out += one_line(value);
        return;
    }
    const bool flat = value.is_array() && std::ranges::none_of(value, &JsonOut::is_structured);
    const std::string inner = indent + "  ";
    out += value.is_array() ? '[' : '{';
    for (auto item = value.begin(); item != value.end(); ++item) {
        if (item != value.begin()) out += flat ? ", " : ",";
        if (!flat) out += "\n" + inner;
        if (value.is_object()) out += one_line(item.key()) + ": ";
        print(*item, inner, out);
    }
    if (!flat) out += "\n" + indent;
    out += value.is_array() ? ']' : '}';
}

}  // namespace

std::string decode_text(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
        return from_utf16(std::string(bytes));
    return std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

JsonIn parse_json(std::string_view bytes) {
    const std::string decoded = decode_text(bytes);
    bytes = decoded;
    if (trim(bytes).empty()) throw SnapshotError("it is empty");
    // The parser would take a zero byte for the end of the text.
    if (bytes.starts_with("\x1F\x8B")) throw SnapshotError("it is compressed; gunzip it first");
    if (bytes.find('\0') != std::string_view::npos)
        throw SnapshotError(
            "it holds zero bytes, so it is binary, or UTF-16 with no byte-order mark");
    if (const std::string_view text = trim(bytes);
        !text.starts_with('{') && !text.starts_with('[')) {
        if (text.find("GPU0") != std::string_view::npos) {
            throw SnapshotError(
                "it is no snapshot, but it looks like the output of `nvidia-smi topo -m`. "
                "`mrcudapy simulate FILE -- mrcudapy topo` makes a machine of that");
        }
        throw SnapshotError(cat(
            "not valid JSON, so it is no snapshot: it starts with ",
            in_quotes(trim(text.substr(0, std::min<std::size_t>(text.find('\n'), 60)))),
            text.find("mrcudapy-snapshot") != std::string_view::npos
                ? ". Remove the text before the first {, or save it with `mrcudapy snapshot FILE`"
                : ". `mrcudapy snapshot` makes one"));
    }
    JsonIn root;
    Builder builder(root);
    JsonIn::sax_parse(bytes, &builder);
    return root;
}

std::string one_line(const JsonOut& value) {
    // ASCII only, so that no shell or code page can damage it, and no terminal obeys it.
    return value.dump(-1, ' ', true, JsonOut::error_handler_t::replace);
}

std::string pretty(const JsonOut& value) {
    std::string out;
    print(value, "", out);
    return out + "\n";
}

}  // namespace mrcudapy::detail
