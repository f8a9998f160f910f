#pragma once

#include <optional>
#include <string_view>

#include "mrcudapy/dtype.hpp"
#include "mrcudapy/export.hpp"

namespace mrcudapy {

/// The options to change. The names follow gpuMagic's.
struct OptionChanges {
    /// What float64 data becomes on upload, and `default_float` in kernels. float16, 32 or 64.
    std::optional<DType> default_float = std::nullopt;
    /// What int64 data becomes, and `default_int`. int8, int32, int64, uint32 or uint64.
    std::optional<DType> default_int = std::nullopt;
    /// `default_index_type` in kernels, which bounds a launch. The same, less int8.
    std::optional<DType> default_index_type = std::nullopt;
    /// Threads in a block, 1 to 1024.
    std::optional<int> default_thread_num = std::nullopt;

    bool operator==(const OptionChanges&) const = default;
};

/// Checked values for some options. One that is not given reads as whatever is in force.
class MRCUDAPY_API Options {
public:
    /// Throws std::invalid_argument for a value that an option does not take.
    explicit Options(const OptionChanges& changes = {});
    /// All four, as they are now on this thread.
    static Options current();

    DType default_float() const;
    DType default_int() const;
    DType default_index_type() const;
    int default_thread_num() const;
    const OptionChanges& changes() const noexcept { return changes_; }

    bool operator==(const Options&) const = default;

private:
    OptionChanges changes_;
};

/// For the whole process. Changes all that are given, or throws and changes none.
MRCUDAPY_API void set_options(const OptionChanges& changes);

/// Overrides options on this thread for a scope. Guards nest, and may end in any order.
class MRCUDAPY_API OptionsGuard {
public:
    explicit OptionsGuard(const OptionChanges& changes);
    ~OptionsGuard();
    OptionsGuard(const OptionsGuard&) = delete;
    OptionsGuard& operator=(const OptionsGuard&) = delete;

private:
    friend Options;
    Options options_;
    OptionsGuard* outer_;
};

/// gpuMagic's name for a type, such as "double" or "uint"; NumPy's if it has none.
MRCUDAPY_API std::string_view option_type_name(DType dtype);
/// From either kind of name. "float" is float32, and "int" is int32.
MRCUDAPY_API std::optional<DType> parse_option_type(std::string_view name);

}  // namespace mrcudapy
