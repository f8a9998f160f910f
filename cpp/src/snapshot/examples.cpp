#include <array>
#include <stdexcept>

#include "base/text.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy {
namespace {

struct Example {
    std::string_view name;
    std::string_view json;
};

constexpr auto examples = std::to_array<Example>({
#include "examples.inc"
});

}  // namespace

std::vector<std::string> Machine::example_names() {
    std::vector<std::string> names;
    names.reserve(examples.size());
    for (const Example& each : examples) names.emplace_back(each.name);
    return names;
}

Machine Machine::example(std::string_view name) {
    for (const Example& each : examples) {
        if (each.name == name) return from_json(each.json, name);
    }
    throw std::invalid_argument(detail::cat("there is no example ", detail::in_quotes(name),
                                            "; choose from ", detail::join(example_names())));
}

}  // namespace mrcudapy
