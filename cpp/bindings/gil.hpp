#pragma once

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <memory>
#include <utility>

namespace mrcudapy::bindings {

/// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which
/// aborts inside a destructor. Such a thread sleeps here until the process is gone.
template <class Take>
void take_gil_or_park(const Take& take) noexcept {
    try {
        take();
    } catch (const abi::__forced_unwind&) {
        for (;;) pause();
    }
}

/// Releases the GIL for a scope.
class NoGil {
public:
    NoGil() : state_(PyEval_SaveThread()) {}
    ~NoGil() {
        take_gil_or_park([this] { PyEval_RestoreThread(state_); });
    }
    NoGil(const NoGil&) = delete;
    NoGil& operator=(const NoGil&) = delete;

private:
    PyThreadState* state_;
};

/// Holds the GIL for a scope, on any thread.
class Gil {
public:
    Gil() {
        take_gil_or_park([this] { state_ = PyGILState_Ensure(); });
    }
    ~Gil() { PyGILState_Release(state_); }
    Gil(const Gil&) = delete;
    Gil& operator=(const Gil&) = delete;

private:
    PyGILState_STATE state_{};
};

/// For `def`: the function must not touch Python objects.
using Released = pybind11::call_guard<NoGil>;

template <class Work>
auto without_gil(Work&& work) {
    const NoGil released;
    return std::forward<Work>(work)();
}

/// For a class whose destructor can block.
struct DeleteWithoutGil {
    void operator()(auto* object) const {
        const NoGil released;
        delete object;
    }
};

template <class T>
using GilFreeHolder = std::unique_ptr<T, DeleteWithoutGil>;

}  // namespace mrcudapy::bindings
