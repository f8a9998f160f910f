#pragma once

#include <optional>
#include <string>

namespace mrcudapy::detail {

std::optional<std::string> environment_variable(const char* name);

/// A number that differs between a process and its forked children. Makes no system call.
/// It is never 0, and counts only forks made after the first call.
unsigned fork_generation() noexcept;

}  // namespace mrcudapy::detail
