#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mrcudapy::detail {

std::optional<std::string> environment_variable(const char* name);

/// A number that differs between a process and its forked children. Makes no system call.
/// It is never 0, and counts only forks made after the first call.
unsigned fork_generation() noexcept;

struct ProcessFacts {
    /// In clock ticks since boot. With the pid, it identifies a process.
    std::string started;
    std::string command;
    /// By a signal or a debugger.
    bool stopped = false;
    std::string parent;
    /// And has not started another program since.
    bool forked = false;
};

/// `pid` is a number, or "self".
std::optional<ProcessFacts> process_facts(const std::string& pid);

/// The nearest of a process and its ancestors that `wanted` accepts.
std::optional<std::string> nearest_ancestor(std::string pid,
                                            const std::function<bool(const std::string&)>& wanted);

/// Whether this process is in a container whose pids are not the host's.
bool has_own_pid_numbers();

/// Its arguments, with spaces between them.
std::optional<std::string> command_line_of(int pid);

/// The variables that it started with, as NAME=VALUE. Empty if they may not be read.
std::vector<std::string> first_environment_of(const std::string& pid);

/// Or else the user's number.
std::string user_name(unsigned uid);
std::optional<std::string> process_owner(int pid);

/// Ours in the folder that this XDG variable names, or else in `usual` under the user's home. Empty
/// if there is neither.
std::filesystem::path user_folder(const char* variable, const char* usual);

}  // namespace mrcudapy::detail
