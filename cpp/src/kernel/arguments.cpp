#include "kernel/arguments.hpp"

#include "base/text.hpp"
#include "memory/buffer.hpp"
#include "mrcudapy/errors.hpp"
#include "transfer/convert.hpp"

namespace mrcudapy::detail {
namespace {

/// Checks one argument, and gives the address of its value.
struct Packer {
    const std::string& kernel;
    std::size_t position;
    const Parameter& parameter;
    std::uint64_t& slot;

    std::string mismatch(std::string_view given) const {
        return cat("argument ", position, " of ", in_quotes(kernel), " is ", parameter.text(),
                   ", but was given ", given);
    }

    void* operator()(std::nullptr_t) const {
        if (!parameter.pointer) throw TypeError(mismatch("a null pointer"));
        return &slot;
    }

    template <class T>
        requires std::is_arithmetic_v<T>
    void* operator()(T value) const {
        const DTypeInfo* info = parameter.dtype ? &dtype_info(*parameter.dtype) : nullptr;
        const bool number = !parameter.pointer && info != nullptr && info->size == parameter.size;
        if (!number || (std::is_floating_point_v<T> && info->kind != 'f')) {
            throw TypeError(mismatch(std::is_floating_point_v<T> ? "a float" : "an integer"));
        }
        const Converter convert(dtype_of<T>(), info->dtype);
        const bool fits = convert(reinterpret_cast<const std::byte*>(&value),
                                  reinterpret_cast<std::byte*>(&slot), 1) == 1;
        if (!fits || (info->kind == 'b' && value != T{0} && value != T{1})) {
            throw std::overflow_error(mismatch(std::to_string(value) + ", which does not fit"));
        }
        return &slot;
    }

    void* operator()(const DeviceArray& array) const {
        return (*this)(ForeignArray{array.buffer().block.data, array.dtype(), array.nbytes()});
    }

    void* operator()(const ForeignArray& array) const {
        const bool bytes = parameter.plain_char && array.dtype == DType::uint8;
        if (!parameter.pointer || (parameter.dtype && parameter.dtype != array.dtype && !bytes)) {
            throw TypeError(mismatch(
                cat("an array of ", array.dtype ? dtype_info(*array.dtype).name : "another type")));
        }
        if (parameter.size != 0 && array.nbytes % parameter.size != 0) {
            throw TypeError(mismatch(cat("an array of ", counted(array.nbytes, "byte"),
                                         ", which is no whole number of them")));
        }
        if (array.read_only && !parameter.to_const) throw TypeError(mismatch("a read-only array"));
        slot = reinterpret_cast<std::uintptr_t>(array.data);
        return &slot;
    }

    void* operator()(const std::vector<std::byte>& bytes) const {
        const bool number = parameter.dtype && dtype_info(*parameter.dtype).size == parameter.size;
        if (parameter.pointer || number || bytes.size() != parameter.size)
            throw TypeError(mismatch(counted(bytes.size(), "raw byte")));
        return const_cast<std::byte*>(bytes.data());  // CUDA only reads it.
    }
};

}  // namespace

PackedArguments::PackedArguments(const std::string& kernel, std::span<const Parameter> parameters,
                                 std::span<const KernelArg> args)
    : values_(args.size()), addresses_(args.size()) {
    if (args.size() != parameters.size()) {
        const auto types = type_names(parameters);
        throw TypeError(cat(in_quotes(kernel), " takes ", counted(types.size(), "argument"), " (",
                            join(types), "), but was given ", args.size()));
    }
    for (std::size_t i = 0; i < args.size(); ++i)
        addresses_[i] = std::visit(Packer{kernel, i, parameters[i], values_[i]}, args[i]);
}

}  // namespace mrcudapy::detail
