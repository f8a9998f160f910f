#include "os/process.hpp"

#include <pthread.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "base/text.hpp"
#include "os/files.hpp"

namespace mrcudapy::detail {
namespace {

std::optional<std::string> account_entry(unsigned uid, char* passwd::* member) {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> space{};
    getpwuid_r(uid, &entry, space.data(), space.size(), &found);
    if (found == nullptr) return std::nullopt;
    return found->*member;
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) return std::nullopt;
    return value;
}

unsigned fork_generation() noexcept {
    static std::atomic<unsigned> generation{1};
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++generation; });
    return generation.load(std::memory_order_relaxed);
}

std::optional<ProcessFacts> process_facts(const std::string& pid) {
    // "pid (command) state ...", where the command may hold anything.
    const std::string line = read_system_file(cat("/proc/", pid, "/stat")).value_or("");
    const std::size_t open = line.find('(');
    const std::size_t close = line.rfind(')');
    if (close == std::string::npos || open > close) return std::nullopt;
    const auto fields = split(std::string_view(line).substr(close), ' ');
    if (fields.size() <= 20) return std::nullopt;
    constexpr unsigned forked_flag = 0x40;  // The kernel's PF_FORKNOEXEC.
    return ProcessFacts{std::string(fields[20]), line.substr(open + 1, close - open - 1),
                        fields[1] == "T" || fields[1] == "t", std::string(fields[2]),
                        (parse_unsigned(fields[7]).value_or(0) & forked_flag) != 0};
}

std::optional<std::string> nearest_ancestor(std::string pid,
                                            const std::function<bool(const std::string&)>& wanted) {
    for (int depth = 0; depth < 64; ++depth) {
        if (wanted(pid)) return pid;
        const auto facts = process_facts(pid);
        if (!facts) break;
        pid = facts->parent;
    }
    return std::nullopt;
}

bool has_own_pid_numbers() {
    std::error_code unknown;
    // The kernel gives the host's namespace this number.
    return std::filesystem::read_symlink("/proc/self/ns/pid", unknown) != "pid:[4026531836]";
}

std::optional<std::string> command_line_of(int pid) {
    const std::string arguments = read_system_file(cat("/proc/", pid, "/cmdline")).value_or("");
    if (arguments.empty()) return std::nullopt;
    return std::string(trim(join(split(arguments, '\0'), " ")));
}

std::vector<std::string> first_environment_of(const std::string& pid) {
    const std::string all = read_system_file(cat("/proc/", pid, "/environ")).value_or("");
    const auto variables = split(all, '\0');
    return {variables.begin(), variables.end()};
}

std::string user_name(unsigned uid) {
    return valid_utf8(account_entry(uid, &passwd::pw_name).value_or(cat(uid)));
}

std::optional<std::string> process_owner(int pid) {
    struct stat folder{};
    if (stat(cat("/proc/", pid).c_str(), &folder) != 0) return std::nullopt;
    return user_name(folder.st_uid);
}

std::filesystem::path user_folder(const char* variable, const char* usual) {
    std::filesystem::path base = environment_variable(variable).value_or("");
    if (base.is_relative()) {
        base = environment_variable("HOME").value_or("");
        if (base.empty()) base = account_entry(geteuid(), &passwd::pw_dir).value_or("");
        base /= usual;
    }
    return base.is_relative() ? "" : base / "mrcudapy";
}

}  // namespace mrcudapy::detail
