#include "code/load_failure.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <memory>

#include "base/text.hpp"
#include "driver/finding_ids.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

std::string shown(const std::filesystem::path& path) {
    const auto folder = real_path(path.parent_path().c_str());
    return printable((folder ? *folder / path.filename() : path).native());
}

std::string for_the_shell(std::string_view text) {
    const auto is_plain = [](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
               std::string_view("/:._+-").find(c) != std::string_view::npos;
    };
    if (std::ranges::all_of(text, is_plain)) return std::string(text);
    return cat("'", join(split(text, '\''), "'\\''"), "'");
}

std::string symbol_text(const std::string& symbol) {
    const std::unique_ptr<char, void (*)(void*)> plain(
        symbol.starts_with("_Z") && symbol.size() < 1024
            ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
            : nullptr,
        std::free);
    if (!plain) return printable(symbol);
    const std::string_view declaration = plain.get();
    return printable(
        valid_utf8(cat(symbol, " (", declaration.substr(0, declaration.find('(')), ")")));
}

std::string put_first(const std::filesystem::path& meant) {
    return cat("Run ", search_first({meant.parent_path()}), ".");
}

/// How to make the loader take the file that was meant.
std::string redirection(const LoadFailure& failure) {
    if (failure.route == Route::variable) {
        return cat(put_first(failure.meant), " Better, take ", shown(failure.taken.parent_path()),
                   " out of that variable wherever it is set.");
    }
    if (failure.route != Route::rpath && failure.route != Route::path)
        return put_first(failure.meant);
    // LD_PRELOAD is split at spaces, so such a file goes by its name, and its folder is searched.
    const std::string meant = shown(failure.meant);
    const std::string rest =
        environment_variable("LD_PRELOAD").value_or("").empty() ? "" : ":$LD_PRELOAD";
    const bool has_space = meant.find(' ') != std::string::npos;
    return cat("Run ", has_space ? search_first({failure.meant.parent_path()}) + ", and " : "",
               "`export LD_PRELOAD=",
               for_the_shell(has_space ? shown(failure.meant.filename()) : meant), rest, "`.");
}

std::string taken_and_meant(const LoadFailure& failure) {
    if (failure.taken.empty()) return "";
    const std::string_view why = failure.route == Route::variable ? ", through LD_LIBRARY_PATH"
                                 : failure.route == Route::system ? ", which is the system's"
                                                                  : "";
    return cat(". The loader takes ", shown(failure.taken), why,
               failure.meant.empty() ? "" : ", and not " + shown(failure.meant));
}

Finding mismatch(const LoadFailure& failure, const std::string& file, const std::string& library) {
    const std::string version = printable(failure.detail);
    std::string needed = version.empty() ? "" : "version " + version;
    if (!failure.symbols.empty()) {
        needed = cat("the symbol ", symbol_text(failure.symbols.front()),
                     needed.empty() ? "" : " of ", needed);
        if (failure.symbols.size() > 1)
            needed += cat(", and ", failure.symbols.size() - 1, " more");
    }
    Finding finding{FindingId("library_mismatch"), Severity::error,
                    cat("the file ", file, " was built for another version of ",
                        library.empty() ? "a library that it uses" : library),
                    cat(shown(failure.file), " needs ", needed, taken_and_meant(failure)),
                    "Install the versions that it was built for, or build it again for these."};
    if (!failure.meant.empty()) {
        finding.cause = cat("another ", library, " hides the one that ", file, " needs");
        finding.remedy = redirection(failure);
    } else if (version.starts_with("GLIBC_")) {
        finding.cause = cat("the file ", file, " needs glibc ", version.substr(6),
                            ", and this system's is older");
        finding.remedy = "Use a build for an older Linux, or a container with a newer one.";
    } else if (failure.lacks_system_version()) {
        finding.remedy =
            "Install a newer libstdc++. In conda, run `conda install -c conda-forge libstdcxx-ng`.";
    }
    return finding;
}

}  // namespace

std::string search_first(const std::vector<std::filesystem::path>& folders) {
    std::vector<std::string> names;
    for (const std::filesystem::path& folder : folders) {
        const std::string name = printable(real_path(folder.c_str()).value_or(folder));
        if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    const std::string rest = environment_variable("LD_LIBRARY_PATH").value_or("");
    return cat("`export LD_LIBRARY_PATH=", for_the_shell(join(names, ":")),
               rest.empty() ? "" : ":$LD_LIBRARY_PATH", "`");
}

Finding explain(const LoadFailure& failure) {
    using enum LoadFailure::Kind;
    const std::string file = shown(failure.file.filename());
    const std::string library = shown(std::filesystem::path(failure.library).filename());
    switch (failure.kind) {
        case not_found:
            return {FindingId("library_missing"), Severity::error,
                    cat("the file ", file, " needs ", library, ", which was not found"),
                    cat(shown(failure.file), " looks for it in its own search path, in ",
                        "LD_LIBRARY_PATH and in the system's folders"),
                    cat("Install ", library, ", or add its folder to LD_LIBRARY_PATH.")};
        case out_of_reach:
            return {
                FindingId("library_missing"), Severity::error,
                cat("the file ", file, " needs ", library,
                    ", which is where the loader does not look"),
                cat("no search path of ", shown(failure.file), " leads to ", shown(failure.meant)),
                put_first(failure.meant)};
        case unloadable:
            return {FindingId("library_unloadable"), Severity::error,
                    cat("the file ", library, " ", failure.detail),
                    taken_and_meant(failure).substr(2),
                    failure.meant.empty() ? "Install it again, in a build for this machine."
                                          : redirection(failure)};
        case no_stack:
            return {FindingId("library_unloadable"), Severity::error,
                    cat("the file ", library,
                        " asks for an executable stack, which glibc refuses from 2.41 on"),
                    taken_and_meant(failure).substr(2),
                    cat("Upgrade its package, or run `patchelf --clear-execstack ",
                        for_the_shell(shown(failure.taken)), "`.")};
        default:
            return mismatch(failure, file, library);
    }
}

}  // namespace mrcudapy::detail
