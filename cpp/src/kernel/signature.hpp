#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mrcudapy/dtype.hpp"

// A kernel's real signature. Templates appended to its source encode each parameter as a number
// in the name of an empty kernel, which NVRTC then reveals. This works for extern "C" too.

namespace mrcudapy::detail {

struct Parameter {
    bool pointer = false;
    bool to_const = false;
    /// Of the value, or of what it points to. Empty for void and structs; float for float4.
    std::optional<DType> dtype;
    /// Its size; 0 for void and incomplete types.
    std::size_t size = 0;
    /// Plain `char`, whose sign is the platform's choice.
    bool plain_char = false;

    std::string text() const;
};

std::vector<std::string> type_names(std::span<const Parameter> parameters);

/// To append to the user's source.
std::string_view signature_source();
/// The name expression whose symbol read_signature() takes.
std::string signature_expression(const std::string& kernel_name);
std::vector<Parameter> read_signature(std::string_view symbol);

}  // namespace mrcudapy::detail
