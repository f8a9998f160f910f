#pragma once

namespace mrcudapy::detail {

/// Delays the process's exit, for up to 5 s, while any thread has a Hold.
///
/// Exit handlers run newest first, so make one a function's static after the library whose own
/// handlers must wait has started.
class ExitBarrier {
public:
    ExitBarrier();

    /// Whether holders should stop as soon as they can.
    static bool exiting() noexcept;

    class Hold {
    public:
        explicit Hold(const ExitBarrier& barrier);
        ~Hold();
        Hold(const Hold&) = delete;
        Hold& operator=(const Hold&) = delete;
    };
};

}  // namespace mrcudapy::detail
