// The helper's own side. A line is a reply, "!<code> <error>", or "." for the end.

#include "os/helper_serve.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <vector>

#include "base/text.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/version.hpp"
#include "os/files.hpp"

namespace mrcudapy::detail {
namespace {

constexpr int answer_fd = 3;

void close_inherited_descriptors() {
    std::vector<int> numbers;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
        numbers.push_back(
            static_cast<int>(parse_unsigned(entry.path().filename().native()).value_or(0)));
    }
    for (const int number : numbers) {
        if (number > answer_fd) close(number);
    }
}

void send(std::string_view line) {
    if (!write_all(answer_fd, cat(line, "\n"))) _exit(1);
    char go = 0;
    if (line == wait_for_the_others && read(answer_fd, &go, 1) != 1) _exit(1);
}

}  // namespace

std::optional<char> word_from_caller() {
    char word = 0;
    const auto size = recv(answer_fd, &word, 1, MSG_DONTWAIT);
    if (size == 0) _exit(1);
    return size > 0 ? std::optional(word) : std::nullopt;
}

int serve_helper(std::span<char*> arguments, std::span<const HelperJob> jobs) {
    if (arguments.size() < 5) {
        write_all(STDERR_FILENO, "mrcudapy starts this program itself. Try `mrcudapy doctor`.\n");
        return 2;
    }
    // The signal comes when the spawning thread ends, and that thread waits for us.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (cat(getppid()) != arguments[2]) return 1;
    close_inherited_descriptors();
    try {
        const auto job = std::ranges::find(jobs, std::string_view(arguments[3]), &HelperJob::name);
        if (arguments[1] != library_version() || job == jobs.end()) {
            throw std::runtime_error("mrcudapy was upgraded while this program ran; restart it");
        }
        job->serve(join(arguments.subspan(4), ""), send);
        send(".");
    } catch (const std::exception& error) {
        std::string message = error.what();
        std::ranges::replace(message, '\n', ' ');
        const auto* cuda = dynamic_cast<const CudaError*>(&error);
        send(cat("!", cuda != nullptr ? cuda->code() : 999, " ", message));
    }
    _exit(0);  // The driver's exit handlers are slow, and can hang.
}

}  // namespace mrcudapy::detail
