#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <exception>
#include <tuple>
#include <utility>

#include "mrcudapy/interop/span_call.hpp"

// A caster sees one argument, without its name. But the spans of a call share a stream, which can
// be chosen only when all have loaded, and their work must be followed once the function returns.
// So a function that takes spans gets its own argument_loader, which wraps pybind11's in a
// SpanCall.

namespace pybind11::detail {

namespace mrcudapy_spans {

/// Also inside a std::optional, a std::vector and the like.
template <class T>
inline constexpr bool has_span = std::is_same_v<T, interop::NamedStream>;
template <template <class...> class Outer, class... Inner>
inline constexpr bool has_span<Outer<Inner...>> = (has_span<Inner> || ...);
template <class T, std::size_t size>
inline constexpr bool has_span<std::array<T, size>> = has_span<T>;
template <class T>
inline constexpr bool has_span<interop::DeviceSpan<T>> = true;

/// Stands for a parameter, so that pybind11's own loader is chosen, and tells its position.
template <class Arg, std::size_t position>
struct Numbered {};

template <class Positions, class... Args>
struct UsualLoader;
template <std::size_t... position, class... Args>
struct UsualLoader<std::index_sequence<position...>, Args...> {
    using type = argument_loader<
        std::conditional_t<has_span<intrinsic_t<Args>>, Numbered<Args, position>, Args>...>;
};

inline SpanCall& current_call() {
    if (SpanCall::loading() == nullptr)
        throw cast_error("a DeviceSpan or NamedStream can only be a parameter of a bound function");
    return *SpanCall::loading();
}

/// With its brackets.
template <mrcudapy::DType dtype>
constexpr auto numpy_argument() {
    constexpr std::tuple names{
#define MRCUDAPY_DTYPE(enumerator, name, cuda_type, kind, ...) \
    const_name<(kind) == 'b'>(                                 \
        const_name("[numpy.bool_]"),                           \
        const_name<(kind) == 'V'>(                             \
            const_name("[numpy.void]"),                        \
            const_name<((kind) >= 'a')>("[numpy." name "]", "[numpy.generic]"))),
#include "mrcudapy/dtype_table.inc"
#undef MRCUDAPY_DTYPE
    };
    return std::get<static_cast<std::size_t>(dtype)>(names);
}

template <class T>
constexpr auto span_name() {
    const auto own = const_name("mrcudapy.CudaArray") + numpy_argument<mrcudapy::dtype_of<T>()>();
    if constexpr (SpanCall::has_parts<T>) {
        return own + const_name(" | ") + span_name<typename interop::PartsOf<T>::type>();
    } else {
        return own;
    }
}

}  // namespace mrcudapy_spans

template <class T>
struct type_caster<mrcudapy::interop::DeviceSpan<T>>
    : mrcudapy::interop::detail::Holding<mrcudapy::interop::DeviceSpan<T>> {
    static constexpr auto name = mrcudapy_spans::span_name<std::remove_const_t<T>>();

    bool load(handle source, bool /*convert*/) {
        this->value_ = mrcudapy_spans::current_call().take<T>(source);
        return this->value_.has_value();
    }
};

template <>
struct type_caster<mrcudapy::interop::NamedStream>
    : mrcudapy::interop::detail::Holding<mrcudapy::interop::NamedStream> {
    static constexpr auto name = const_name("mrcudapy.StreamLike | None");

    bool load(handle source, bool /*convert*/) {
        value_ = mrcudapy_spans::current_call().name_stream(source);
        return value_.has_value();
    }
};

template <class Arg, std::size_t position>
struct type_caster<mrcudapy_spans::Numbered<Arg, position>> {
    static constexpr auto name = make_caster<Arg>::name;

    bool load(handle source, bool convert) {
        mrcudapy_spans::current_call().start_argument(position);
        if (!inner_.load(source, convert)) return false;
        mrcudapy_spans::current_call().argument_loaded();
        return true;
    }

    template <class>
    using cast_op_type = decltype(cast_op<Arg>(std::declval<make_caster<Arg>>()));
    operator cast_op_type<void>() && { return cast_op<Arg>(std::move(inner_)); }

private:
    make_caster<Arg> inner_;
};

template <class... Args>
    requires(mrcudapy_spans::has_span<intrinsic_t<Args>> || ...)
class argument_loader<Args...>
    : public mrcudapy_spans::UsualLoader<std::index_sequence_for<Args...>, Args...>::type {
    using Usual = mrcudapy_spans::UsualLoader<std::index_sequence_for<Args...>, Args...>::type;
    using SpanCall = mrcudapy_spans::SpanCall;

public:
    bool load_args(function_call& call) {
        // Loading runs Python code, which may call another function that takes spans.
        struct Restore {
            SpanCall* outer;
            ~Restore() { SpanCall::loading() = outer; }
        } const restore{std::exchange(SpanCall::loading(), &spans_)};
        if (!Usual::load_args(call)) {
            spans_.raise_refusal(call);
            return false;
        }
        spans_.begin();
        return true;
    }

    template <class Return, class Guard, class Function>
    decltype(auto) call(Function&& function) && {
        // If the function throws, the SpanCall's destructor finishes in its place.
        struct Finish {
            SpanCall& spans;
            int exceptions = std::uncaught_exceptions();
            ~Finish() noexcept(false) {  // NOLINT(bugprone-unsafe-to-allow-exceptions)
                if (std::uncaught_exceptions() == exceptions) spans.finish();
            }
        } const finish{spans_};
        return static_cast<Usual&&>(*this).template call<Return, Guard>(
            std::forward<Function>(function));
    }

private:
    SpanCall spans_;
};

}  // namespace pybind11::detail
