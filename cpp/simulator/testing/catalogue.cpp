#include "catalogue.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace mrcudapy::testing {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
            diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

const Files& machine_files() {
    static const Files& files = *new Files{
#include "machines.inc"
    };
    return files;
}

const Files& model_files() {
    static const Files& files = *new Files{
#include "models.inc"
    };
    return files;
}

const Json& table(const std::string& name) {
    static const Json& tables = *[] {
        auto* parsed = new Json;
        for (const auto& [key, text] : Files{
#include "tables.inc"
             })
            (*parsed)[key] = Json::parse(text);
        return parsed;
    }();
    return tables.at(name);
}

Json model_named(const std::string& name) {
    if (!model_files().contains(name))
        throw std::invalid_argument(no_such("model", name, names_in(model_files())));
    const Json own = Json::parse(model_files().at(name));
    Json model = own.contains("base") ? model_named(own["base"]) : Json::object();
    model.merge_patch(own);
    for (const char* key : {"base", "source", "filled_in"}) model.erase(key);
    return model;
}

std::vector<std::string> names_in(const Files& files) {
    std::vector<std::string> names;
    for (const auto& [name, text] : files) names.push_back(name);
    return names;
}

std::string no_such(std::string_view noun, std::string_view name,
                    const std::vector<std::string>& known) {
    const std::string wanted = detail::lower(name.substr(0, 100));
    const auto nearest = std::ranges::min_element(known, {}, [&](const std::string& each) {
        const std::string other = detail::lower(each);
        const std::size_t distance = edit_distance(wanted, other);
        // A name that holds the other is near, however much longer it is.
        const bool holds = other.find(wanted) != std::string::npos || wanted.starts_with(other);
        return std::tuple(holds ? std::min<std::size_t>(distance, 2) : distance, !holds, distance);
    });
    return detail::cat("there is no ", noun, " ", detail::in_quotes(name), ". Did you mean '",
                       *nearest, "'?");
}

}  // namespace mrcudapy::testing
