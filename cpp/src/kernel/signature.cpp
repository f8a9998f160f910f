#include "kernel/signature.hpp"

#include "base/text.hpp"

namespace mrcudapy::detail {

namespace {

/// A complex number is a float2 to a kernel, and a record is any struct.
std::string kinds_of_numbers() {
    std::string lines;
    for (const DTypeInfo& each : dtype_table()) {
        if (each.kind != 'c' && each.kind != 'V')
            lines += cat("MR_KIND(", each.cuda_name, ", ", int{each.kind}, ", ", each.size, ")\n");
    }
    return lines;
}

}  // namespace

// A code is: size << 32 | alignment << 16 | const << 13 | pointer << 12 | size of one number << 8 |
// kind. The kind is DTypeInfo's, 'c' for plain char, 'p' for a pointer, or 0.
// Every name is prefixed, against macros.
std::string signature_source() {
    return R"(
#line 1 "mrcudapy-signature"
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
namespace mrcudapy_signature {
typedef unsigned long long mr_code;
template <class mr_T, bool = __is_enum(mr_T)> struct mr_kind { static const mr_code mr_v = 0; };
template <class mr_T> struct mr_kind<mr_T, true> : mr_kind<__underlying_type(mr_T)> {};
#define MR_KIND(T, k, n) template <> struct mr_kind<T> { static const mr_code mr_v = n << 8 | k; };
#define MR_VECTORS(T, k, n) MR_KIND(T##2, k, n) MR_KIND(T##3, k, n) MR_KIND(T##4, k, n)
)" + kinds_of_numbers() +
           R"(
MR_KIND(char, 'c', 1) MR_KIND(long, 'i', 8) MR_KIND(unsigned long, 'u', 8)
MR_KIND(__half2, 'f', 2) MR_KIND(__nv_bfloat162, 'B', 2)
MR_VECTORS(char, 'i', 1) MR_VECTORS(short, 'i', 2) MR_VECTORS(int, 'i', 4)
MR_VECTORS(uchar, 'u', 1) MR_VECTORS(ushort, 'u', 2) MR_VECTORS(uint, 'u', 4)
MR_VECTORS(float, 'f', 4) MR_KIND(double2, 'f', 8) MR_KIND(double3, 'f', 8)
MR_KIND(struct double4, 'f', 8) MR_KIND(longlong2, 'i', 8) MR_KIND(ulonglong2, 'u', 8)
template <class mr_T> struct mr_kind<mr_T*, false> { static const mr_code mr_v = 'p'; };
template <class mr_T> struct mr_kind<mr_T* __restrict__, false> : mr_kind<mr_T*> {};
template <class mr_T, mr_code mr_n> struct mr_kind<mr_T[mr_n], false> : mr_kind<mr_T> {};
template <class mr_T, class = void> struct mr_size { static const mr_code mr_v = 0; };
template <class mr_T> struct mr_size<mr_T, decltype(void(sizeof(mr_T)))> {
    static const mr_code mr_v = sizeof(mr_T) << 16 | alignof(mr_T);
};
template <class mr_T> struct mr_value {
    static const mr_code mr_v = mr_size<mr_T>::mr_v << 16 | mr_kind<mr_T>::mr_v;
};
template <class mr_T> struct mr_target : mr_value<mr_T> {};
template <class mr_T> struct mr_target<volatile mr_T> : mr_value<mr_T> {};
template <class mr_T> struct mr_target<const mr_T> {
    static const mr_code mr_v = 1 << 13 | mr_value<mr_T>::mr_v;
};
template <class mr_T> struct mr_target<const volatile mr_T> : mr_target<const mr_T> {};
template <class mr_T> struct mr_param : mr_value<mr_T> {};
template <class mr_T> struct mr_param<mr_T*> {
    static const mr_code mr_v = 1 << 12 | mr_target<mr_T>::mr_v;
};
template <class mr_T> struct mr_param<mr_T* __restrict__> : mr_param<mr_T*> {};
template <mr_code...> struct mr_codes {};
template <class mr_F> struct mr_of;
template <class... mr_A> struct mr_of<void (*)(mr_A...)> {
    typedef mr_codes<mr_param<mr_A>::mr_v...> mr_type;
};
template <class mr_T> __global__ void mr_reveal() {}
}
)";
}

std::string signature_expression(const std::string& kernel_name) {
    return cat("mrcudapy_signature::mr_reveal<mrcudapy_signature::mr_of<decltype(&", kernel_name,
               ")>::mr_type>");
}

std::vector<Parameter> read_signature(std::string_view symbol) {
    std::vector<Parameter> parameters;
    // The Itanium ABI spells each code "Ly<digits>E".
    for (std::size_t at = symbol.find("Ly"); at != std::string_view::npos;
         at = symbol.find("Ly", at)) {
        at += 2;
        const std::uint64_t code =
            parse_unsigned(symbol.substr(at, symbol.find('E', at) - at)).value();
        const auto kind = static_cast<char>(code & 0xFFU);
        parameters.push_back(
            Parameter{.pointer = (code >> 12U & 1U) != 0,
                      .to_const = (code >> 13U & 1U) != 0,
                      .dtype = find_dtype(kind == 'c' ? 'i' : kind, code >> 8U & 0xFU),
                      .size = code >> 32U,
                      .alignment = std::max<std::size_t>(code >> 16U & 0xFFFFU, 1),
                      .number_size = code >> 8U & 0xFU,
                      .plain_char = kind == 'c',
                      .to_addresses = kind == 'p'});
    }
    return parameters;
}

std::string Parameter::text() const {
    std::string base = size == 0 ? "void" : cat("struct of ", counted(size, "byte"));
    if (dtype) base = plain_char ? "char" : dtype_info(*dtype).cuda_name;
    if (number_size != 0 && size > number_size) base += cat("[", size / number_size, "]");
    return cat(to_const ? "const " : "", base, pointer ? "*" : "");
}

std::vector<std::string> type_names(std::span<const Parameter> parameters) {
    std::vector<std::string> names;
    for (const Parameter& parameter : parameters) names.push_back(parameter.text());
    return names;
}

}  // namespace mrcudapy::detail
