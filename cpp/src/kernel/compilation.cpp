#include "kernel/compilation.hpp"

#include <algorithm>
#include <future>
#include <map>

#include "base/text.hpp"
#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "kernel/declarations.hpp"
#include "kernel/disk_cache.hpp"
#include "kernel/nvrtc.hpp"
#include "kernel/signature.hpp"
#include "kernel/standard_headers.hpp"
#include "mrcudapy/errors.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"

namespace mrcudapy::detail {

using enum Privacy;

const Type& describe(Of<PtxVariable>) {
    using T = PtxVariable;
    static constexpr Field fields[] = {field<&T::symbol>("symbol", kept),
                                       field<&T::constant>("constant", kept)};
    return record<fields>;
}

const Type& describe(Of<PtxKernel>) {
    using T = PtxKernel;
    static constexpr Field fields[] = {field<&T::symbol>("symbol", kept),
                                       field<&T::variables>("variables", kept)};
    return record<fields>;
}

const Type& describe(Of<PtxOutline>) {
    using T = PtxOutline;
    static constexpr Field fields[] = {field<&T::kernels>("kernels", kept),
                                       field<&T::variables>("variables", kept)};
    return record<fields>;
}

const Type& describe(Of<CompiledKernel>) {
    using T = CompiledKernel;
    static constexpr Field fields[] = {field<&T::name>("name", kept),
                                       field<&T::symbol>("symbol", kept),
                                       field<&T::signature>("signature", kept),
                                       field<&T::parameter_names>("parameter_names", kept)};
    return record<fields>;
}

const Type& describe(Of<Compilation>) {
    using T = Compilation;
    static constexpr Field fields[] = {field<&T::kernels>("kernels", kept),
                                       field<&T::outline>("outline", kept)};
    return record<fields>;
}

namespace {

std::string full_source(std::string_view source, const Variant& variant) {
    if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
    return cat(variant.default_float == DType::float16 ? "#include <cuda_fp16.h>\n" : "",
               "typedef ", dtype_info(variant.default_float).cuda_name, " default_float;\n",
               "typedef ", dtype_info(variant.default_int).cuda_name, " default_int;\n", "typedef ",
               dtype_info(variant.default_index_type).cuda_name, " default_index_type;\n",
               "#line 1 \"kernel.cu\"\n", source, "\n", signature_source());
}

/// All that decides the result, but the headers. No part holds a zero byte.
std::string key_of(const KernelSource& source, Version capability, Version driver,
                   const std::set<std::string>& names) {
    std::vector<std::string> parts{std::string(library_version()), to_string(capability),
                                   cat(driver.major), compilers_here(driver), source.text};
    for (const Header& header : standard_headers()) parts.push_back(cat(header.name, header.text));
    for (const std::string& option : source.options) parts.push_back("option " + option);
    for (const auto& folder : source.include_dirs) parts.push_back("folder " + folder.string());
    for (const std::string& name : names) parts.push_back("name " + name);
    return join(parts, std::string_view("\0", 1));
}

/// JSON; then each file's state, and its path after a letter for whose it is; and then the image. A
/// zero byte ends each text, since a path may be any bytes.
std::string entry_of(const Compilation& compilation) {
    constexpr std::string_view end("\0", 1);
    std::string entry = cat(to_line(compilation), end, compilation.files.size(), end);
    for (const FileSeen& file : compilation.files)
        entry += cat(file.state, end, file.users ? "u" : "c", file.path, end);
    return entry + compilation.image;
}

std::optional<Compilation> read_entry(const std::optional<std::string>& entry,
                                      const std::string& needed) try {
    if (!entry) return std::nullopt;
    std::string_view rest = *entry;
    const auto next = [&] {
        const std::string_view text = rest.substr(0, rest.find('\0'));
        rest = rest.substr(text.size() + 1);
        return text;
    };
    auto found = from_line<Compilation>(next());
    for (auto left = parse_unsigned(next()).value_or(0); left > 0; --left) {
        const std::string_view state = next();
        const std::string_view path = next();
        found.files.push_back(
            {std::string(path.substr(1)), std::string(state), path.starts_with('u')});
    }
    found.image = rest;
    const bool has_it =
        needed.empty() || std::ranges::count(found.kernels, needed, &CompiledKernel::name) != 0;
    return has_it && are_unchanged(found.files) ? std::optional(std::move(found)) : std::nullopt;
} catch (const SnapshotError&) {
    return std::nullopt;
} catch (const std::out_of_range&) {
    return std::nullopt;
}

/// By name. An overloaded name has several.
using Declarations = std::multimap<std::string, Declaration>;

Declarations declarations_in(const std::string& source, const std::vector<std::string>& headers) {
    Declarations all;
    const auto add = [&](std::string_view text) {
        for (const Declaration& each : kernels_defined_in(text)) all.emplace(each.name, each);
    };
    add(source);
    std::ranges::for_each(headers, add);
    return all;
}

Compilation compile_names(const Compiler& compiler, const KernelSource& source,
                          const std::string& needed, const std::set<std::string>& names,
                          const Declarations& declarations) {
    std::vector<std::string> expressions;
    for (const std::string& name : names)
        expressions.insert(expressions.end(), {name, signature_expression(name)});
    Compiled compiled = compiler.compile(
        source, needed.empty() ? "the module" : "kernel " + in_quotes(needed), expressions);
    Compilation result{.image = std::move(compiled.image),
                       .outline = outline_of(compiled.ptx),
                       .digest = digest_of_ptx(compiled.ptx)};
    for (std::size_t i = 0; i < expressions.size(); i += 2) {
        CompiledKernel& kernel = result.kernels.emplace_back(
            CompiledKernel{expressions[i], compiled.symbols[i], compiled.symbols[i + 1]});
        const std::string base(trim(kernel.name.substr(0, kernel.name.find('<'))));
        if (declarations.count(base) == 1)
            kernel.parameter_names = declarations.find(base)->second.parameters;
    }
    return result;
}

/// For a source that has compiled, in which only the name is wrong.
[[noreturn]] void refuse_name(const std::string& needed, const std::string& log,
                              const Declarations& declarations) {
    std::vector<std::string> names;
    for (const auto& [name, each] : declarations)
        names.push_back(each.is_template ? name + "<...>" : name);
    names.resize(std::min<std::size_t>(names.size(), 20));
    const std::string_view first = split(log, '\n').front();
    throw CompileError(cat(in_quotes(needed), " does not name one kernel of the source: ",
                           printable(first.substr(first.find(": ") + 2)),
                           names.empty() ? "" : ". It defines " + join(names)),
                       log);
}

/// A name that is only wanted may be a mistake, or lie under a condition that is false.
Compilation compile_all_that_can_be(const Compiler& compiler, const KernelSource& source,
                                    const std::string& needed, std::set<std::string> names,
                                    const Declarations& declarations) {
    for (;;) {
        try {
            return compile_names(compiler, source, needed, names, declarations);
        } catch (const CompileError& error) {
            const auto is_blamed = [&](const std::string& name) {
                return name != needed && error.log().find(cat("name expression was: \" ", name,
                                                              "\"\n")) != std::string::npos;
            };
            const auto is_spare = [&](const std::string& name) { return name != needed; };
            if (std::erase_if(names, is_blamed) > 0 || std::erase_if(names, is_spare) > 0) continue;
            if (!error.log().starts_with("__nv_name_map")) throw;
            refuse_name(needed, error.log(), declarations);
        }
    }
}

}  // namespace

Compilation compile_source(const KernelSource& source, const Variant& variant,
                           const std::string& needed, std::set<std::string> wanted) {
    KernelSource whole = source;
    whole.text = full_source(source.text, variant);
    const Version driver = decode_version(runtime().driver_version);
    if (!needed.empty()) wanted.insert(needed);
    // Those that are compiled anyway stay out of the key, so that any of them finds the entry.
    for (const Declaration& each : kernels_defined_in(source.text)) {
        if (!each.is_template) wanted.erase(each.name);
    }
    const std::string key = key_of(whole, variant.capability, driver, wanted);
    const DiskCache cache;
    if (auto found = read_entry(cache.find(key), needed)) return std::move(*found);

    const Compiler compiler(variant.capability, driver);
    // The user's headers are read before the compiler reads them, and CUDA's many meanwhile.
    const HeaderScan own = scan_headers(whole, {});
    auto all = std::async(std::launch::async | std::launch::deferred,
                          [&] { return scan_headers(whole, compiler.include_folders()); });
    const Declarations declarations = declarations_in(source.text, own.texts);
    if (!needed.empty()) wanted.insert(needed);
    for (const auto& [name, declaration] : declarations) {
        if (!declaration.is_template) wanted.insert(name);
    }
    Compilation result =
        compile_all_that_can_be(compiler, whole, needed, std::move(wanted), declarations);
    HeaderScan scan = all.get();
    result.files = std::move(scan.files);
    result.files.push_back(FileSeen::look_at(compiler.path(), false));
    result.complete = scan.complete && are_unchanged(own.files);
    if (result.complete) cache.store(key, entry_of(result));
    return result;
}

}  // namespace mrcudapy::detail
