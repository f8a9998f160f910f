#include "snapshot/json_codec.hpp"

#include <functional>

namespace mrcudapy::detail {
namespace {

template <class T>
using Rows = std::vector<std::vector<T>>;

template <class Read>
JsonOut encode_rows(const PeerMatrix& matrix, const Read& read) {
    JsonOut rows = JsonOut::array();
    for (int a = 0; a < matrix.size(); ++a) {
        JsonOut& row = rows.emplace_back(JsonOut::array());
        for (int b = 0; b < matrix.size(); ++b)
            row.push_back(encode(std::invoke(read, matrix.link(a, b))));
    }
    return rows;
}

/// Fills one member of every link from an optional matrix.
template <class T>
void decode_rows(const JsonIn& json, const char* name, T PeerLink::* member, std::size_t size,
                 std::vector<PeerLink>& links, const Place& place) {
    std::optional<Rows<T>> rows;
    decode_field(json, name, rows, place);
    if (!rows) return;
    if (rows->size() != size) (place / name).fail(cat("must have ", counted(size, "row")));
    for (std::size_t a = 0; a < size; ++a) {
        if ((*rows)[a].size() != size)
            (place / name)[a].fail(cat("must have ", counted(size, "value")));
        for (std::size_t b = 0; b < size; ++b) links[(a * size) + b].*member = (*rows)[a][b];
    }
}

void forget_unknown_labels(PeerMatrix::LabelRows& rows) {
    for (auto& row : rows) {
        for (auto& label : row) {
            try {
                if (label) PeerLink().set_label(*label);
            } catch (const std::invalid_argument&) {
                label.reset();
            }
        }
    }
}

}  // namespace

std::string Place::text() const {
    if (parent == nullptr) return "";
    const std::string above = parent->text();
    return key.empty() ? cat(above, "[", index, "]") : cat(above, above.empty() ? "" : ".", key);
}

void Place::fail(std::string_view problem) const {
    throw SnapshotError(cat(text(), parent == nullptr ? "" : ": ", problem));
}

void Place::expected(std::string_view what, const JsonIn& found) const {
    const std::string shown = found.is_structured() ? cat("an ", found.type_name())
                                                    : found.dump(-1, ' ', true).substr(0, 60);
    fail(cat("expected ", what, ", found ", shown));
}

void decode(const JsonIn& json, bool& value, const Place& place) {
    if (!json.is_boolean()) place.expected("true or false", json);
    value = json.get<bool>();
}

void decode(const JsonIn& json, double& value, const Place& place) {
    if (!json.is_number()) place.expected("a number", json);
    value = json.get<double>();
}

void decode(const JsonIn& json, std::string& value, const Place& place) {
    if (!json.is_string()) place.expected("text", json);
    value = json.get<std::string>();
}

JsonOut encode(const Version& version) { return to_string(version); }

void decode(const JsonIn& json, Version& version, const Place& place) {
    const std::string text = json.is_string() ? json.get<std::string>() : "";
    const auto parts = split(text, '.');
    const auto major = parse_unsigned(parts.front());
    const auto minor = parse_unsigned(parts.back());
    if (parts.size() != 2 || !major || !minor || *major > 9999 || *minor > 9999)
        place.expected("a version such as \"9.0\"", json);
    version = {static_cast<int>(*major), static_cast<int>(*minor)};
}

JsonOut encode(const std::map<Attribute, int>& attributes) {
    JsonOut object = JsonOut::object();
    for (const AttributeInfo& info : attribute_table()) {
        if (attributes.contains(info.attribute)) object[info.name] = attributes.at(info.attribute);
    }
    return object;
}

void decode(const JsonIn& json, std::map<Attribute, int>& attributes, const Place& place) {
    if (!json.is_object()) place.expected("an object", json);
    for (const AttributeInfo& info : attribute_table()) {
        const auto found = json.find(info.name);
        if (found != json.end())
            attributes.emplace_hint(attributes.end(), info.attribute,
                                    decode_integer<int>(*found, place / info.name));
    }
}

JsonOut encode(const PeerMatrix& matrix) {
    return {
        {"ordinals", matrix.ordinals()},
        {"access", encode_rows(matrix, [](const PeerLink& link) { return link.access ? 1 : 0; })},
        {"links", encode_rows(matrix, &PeerLink::label)},
        {"atomics", encode_rows(matrix, &PeerLink::atomics)},
        {"array_access", encode_rows(matrix, &PeerLink::array_access)},
        {"rank", encode_rows(matrix, &PeerLink::rank)},
    };
}

void decode(const JsonIn& json, PeerMatrix& matrix, const Place& place) {
    std::vector<int> ordinals;
    Rows<int> access;
    std::optional<PeerMatrix::LabelRows> labels;
    decode_field(json, "ordinals", ordinals, place);
    decode_field(json, "access", access, place);
    decode_field(json, "links", labels, place);
    if (labels && place.open_vocabulary) forget_unknown_labels(*labels);
    try {
        std::vector<PeerLink> links = PeerMatrix::from_rows(access, labels).links();
        decode_rows(json, "atomics", &PeerLink::atomics, access.size(), links, place);
        decode_rows(json, "array_access", &PeerLink::array_access, access.size(), links, place);
        decode_rows(json, "rank", &PeerLink::rank, access.size(), links, place);
        matrix = {std::move(ordinals), std::move(links)};
    } catch (const SnapshotError&) {
        throw;
    } catch (const std::invalid_argument& error) {
        place.fail(error.what());
    }
}

}  // namespace mrcudapy::detail
