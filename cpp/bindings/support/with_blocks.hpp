#pragma once

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <vector>

#include "support/classes.hpp"

// A C++ guard lives for a scope, but `with` is two calls on an object that threads may share. So
// the guards are kept apart from the object, in a list for each thread.

namespace mrcudapy::bindings {

/// Makes `with value:` hold a Guard for this thread. Blocks nest, and may end in any order.
template <class Guard, class T, class Argument>
void def_with(py::class_<T>& cls, Argument guard_argument, const char* doc) {
    struct Entry {
        T value;
        /// Deleted by `__exit__` alone: a thread that ends inside `with` has nothing to restore.
        Guard* guard;
    };
    static thread_local std::vector<Entry> entered;
    cls.def(
           "__enter__",
           [guard_argument](T& self) -> T& {
               entered.push_back({self, new Guard(std::invoke(guard_argument, self))});
               return self;
           },
           py::return_value_policy::reference, Released(), doc)
        .def("__exit__", [](const T& self, const py::args&) {
            const auto last =
                std::ranges::find(entered.rbegin(), entered.rend(), self, &Entry::value);
            if (last == entered.rend())
                throw std::runtime_error("this thread is not inside that `with` block");
            delete last->guard;
            entered.erase(std::next(last).base());
        });
}

}  // namespace mrcudapy::bindings
