#pragma once

#include <memory>

#include "base/deadline.hpp"
#include "os/descriptor.hpp"
#include "os/helper_spawn.hpp"

namespace mrcudapy::detail {

/// The caller's side of one helper, which is gone once this is. Its times are what the caller's
/// `clock` has spent. The thread that makes it must outlive it.
class Conversation {
public:
    /// `request` must outlive it.
    explicit Conversation(const HelperRequest& request);
    ~Conversation();
    Conversation(const Conversation&) = delete;
    Conversation& operator=(const Conversation&) = delete;

    /// For poll().
    int descriptor() const { return socket_.get(); }
    /// Until it has to answer.
    Seconds left(const Deadline& clock) const;
    /// Takes what has come, without blocking.
    void listen(const Deadline& clock, const Reply& on_line);
    /// Ends its `waiting`.
    void go_on(const Deadline& clock);

    // Any thread may call these two.

    /// For word_from_caller().
    void say(char word) const;
    /// Makes listen() end it.
    void hang_up() const;

    /// It has sent `wait_for_the_others`.
    bool waiting = false;
    bool ended = false;
    std::optional<HelperProblem> problem;

private:
    class Child;

    void end(std::optional<HelperProblem> why);
    void take_lines(const Deadline& clock, const Reply& on_line);

    const HelperRequest& request_;
    std::function<void()> at_half_time_;
    Descriptor socket_;
    std::unique_ptr<Child> child_;
    std::string pending_;
    Seconds since_{};
};

}  // namespace mrcudapy::detail
