#include "os/conversation.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>
#include <vector>

#include "base/text.hpp"
#include "mrcudapy/version.hpp"
#include "os/libraries.hpp"

namespace mrcudapy::detail {

using namespace std::chrono_literals;

/// Kills and reaps the process when it goes out of scope.
class Conversation::Child {
public:
    explicit Child(pid_t pid) : pid_(pid) {}
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    ~Child() {
        if (ended()) return;
        kill(pid_, SIGKILL);
        if (wait(1s)) return;
        try {  // Stuck inside the driver, where even SIGKILL must wait.
            std::thread([pid = pid_] { waitpid(pid, nullptr, 0); }).detach();
        } catch (const std::system_error&) {
            return;
        }
    }

    /// Also true if the application ignores SIGCHLD, or has reaped it itself.
    bool ended() noexcept {
        if (!ended_) ended_ = waitpid(pid_, &status_, WNOHANG) != 0;
        return ended_;
    }

    bool wait(std::chrono::milliseconds limit) noexcept {
        for (auto waited = 0us; !ended() && waited < limit; waited += 500us)
            std::this_thread::sleep_for(500us);
        return ended_;
    }

    std::string fate() const {
        if (WIFSIGNALED(status_)) return cat("crashed with signal ", WTERMSIG(status_));
        return cat("ended early with status ", WEXITSTATUS(status_));
    }

private:
    pid_t pid_;
    int status_ = 0;
    bool ended_ = false;
};

namespace {

std::vector<char*> pointers(std::vector<std::string>& strings) {
    std::vector<char*> list;
    list.reserve(strings.size() + 1);
    for (std::string& each : strings) list.push_back(each.data());
    list.push_back(nullptr);
    return list;
}

std::vector<std::string> environment_for(const HelperRequest& request) {
    constexpr std::string_view key = "CUDA_VISIBLE_DEVICES=";
    std::vector<std::string> variables;
    for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
        if (!request.mask || !std::string_view(*each).starts_with(key))
            variables.emplace_back(*each);
    }
    if (request.mask && !request.mask->empty()) variables.push_back(cat(key, *request.mask));
    return variables;
}

/// Returns an errno value.
int spawn(pid_t& pid, const std::string& program, const HelperRequest& request, int output) {
    std::vector<std::string> arguments{program, std::string(library_version()), cat(getpid()),
                                       request.job};
    // Linux takes at most 128 KiB in one word.
    constexpr std::size_t piece = 100'000;
    for (std::size_t at = 0; at <= request.argument.size(); at += piece)
        arguments.push_back(request.argument.substr(at, piece));
    std::vector<std::string> variables = environment_for(request);
    const std::vector<char*> argv = pointers(arguments);
    const std::vector<char*> envp = pointers(variables);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, 3);
    for (const int stream : {0, 1, 2})
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    // Its own process group, so that Ctrl-C reaches the caller alone, who then decides.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error =
        posix_spawn(&pid, program.c_str(), &actions, &attributes, argv.data(), envp.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

}  // namespace

Conversation::Conversation(const HelperRequest& request)
    : request_(request), at_half_time_(request.at_half_time) {
    const std::string program = own_folder() / "mrcudapy-helper";
    std::array ends{-1, -1};
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
    socket_ = Descriptor(ends[0]);
    pid_t pid = 0;
    if (error == 0) error = spawn(pid, program, request, Descriptor(ends[1]).get());
    if (error == 0) {
        child_ = std::make_unique<Child>(pid);
        return;
    }
    end(HelperProblem{cat("the helper ", in_quotes(program),
                          " could not be started: ", std::generic_category().message(error),
                          error == ENOENT ? ". Reinstall mrcudapy" : "")});
}

Conversation::~Conversation() = default;

Seconds Conversation::left(const Deadline& clock) const {
    if (ended) return 0s;
    return request_.timeout - (waiting ? 0s : clock.spent() - since_);
}

void Conversation::listen(const Deadline& clock, const Reply& on_line) {
    // Another thread's fork can hold the socket open, so its end is not the only sign of death.
    const bool was_gone = child_->ended();
    std::array<char, 16384> block{};
    const auto size = recv(descriptor(), block.data(), block.size(), MSG_DONTWAIT);
    if (size > 0) {
        pending_.append(block.data(), size);
        take_lines(clock, on_line);
    } else if (size == 0 || was_gone) {
        child_->wait(200ms);
        end(HelperProblem{"the helper " + child_->fate()});
    } else if (at_half_time_ && left(clock) < request_.timeout / 2) {
        std::exchange(at_half_time_, nullptr)();
    } else if (left(clock) <= 0s) {
        end(HelperProblem{cat("the helper got no answer from the driver in ",
                              fixed(request_.timeout.count(), 1), " s"),
                          true});
    }
}

void Conversation::go_on(const Deadline& clock) {
    say('\n');
    waiting = false;
    since_ = clock.spent();
}

void Conversation::say(char word) const { ::send(descriptor(), &word, 1, MSG_NOSIGNAL); }

void Conversation::hang_up() const { shutdown(descriptor(), SHUT_RDWR); }

void Conversation::end(std::optional<HelperProblem> why) {
    ended = true;
    problem = std::move(why);
}

void Conversation::take_lines(const Deadline& clock, const Reply& on_line) {
    for (std::size_t at = 0; !ended && (at = pending_.find('\n')) != std::string::npos;
         pending_.erase(0, at + 1)) {
        const std::string_view line(pending_.data(), at);
        if (line.starts_with('!')) {
            const std::size_t space = line.find(' ');
            end(HelperProblem{
                valid_utf8(line.substr(space + 1)), false,
                static_cast<int>(parse_unsigned(line.substr(1, space - 1)).value_or(999))});
        } else if (line == ".") {
            end(std::nullopt);
        } else if (line == wait_for_the_others) {
            waiting = true;
        } else {
            on_line(line);
            if (request_.timeout_per_line) since_ = clock.spent();
        }
    }
}

}  // namespace mrcudapy::detail
