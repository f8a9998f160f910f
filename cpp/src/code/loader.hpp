#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "code/library_search.hpp"
#include "code/load_failure.hpp"
#include "mrcudapy/export.hpp"

namespace mrcudapy::detail {

/// The driver's own code always suits it, and a machine with no GPU has no driver to find.
bool is_part_of_the_driver(std::string_view name);
/// Such as cuBLAS. These run anywhere, which must not hide that a program's own kernels do not.
MRCUDAPY_API bool is_nvidias_library(std::string_view path);

/// Does what glibc's loader would do in one process, by reading files. It loads nothing.
class MRCUDAPY_API Loader {
public:
    using Path = std::filesystem::path;
    /// Libraries that are installed, by name, best first, whether or not a search leads to them.
    using Copies = std::map<std::string, std::vector<Path>>;

    struct Outcome {
        /// The file and all that it needs.
        std::vector<Path> files;
        std::vector<LoadFailure> failures;
    };

    /// If only a copy has a library, that is `out_of_reach`, and loading goes on with the copy.
    explicit Loader(Copies copies = {}) : copies_(std::move(copies)) {}

    /// Starts the process. What this loads serves every file that is opened later.
    Outcome start(const Path& program);
    /// As dlopen(name, RTLD_NOW) in the file `caller`, or else in the program.
    Outcome open(const std::string& name, const Path& caller = {});
    /// The same, without looking at any symbol.
    void preload(const std::string& name);

    /// The loaded files that define `symbol`, whether or not they share it.
    std::vector<Path> definers(const std::string& symbol);
    /// The libraries whose names a loaded file holds, if it calls dlopen.
    std::vector<std::string> names_in(const Path& file);

private:
    using Identity = std::pair<dev_t, ino_t>;
    struct File;
    struct Link {
        std::string name;
        /// Null if there is none.
        File* file = nullptr;
        bool out_of_reach = false;
    };
    struct File {
        Candidate found;
        LoaderNeeds needs;
        LibrarySearch::Folders rpath;
        std::string problem;
        std::optional<std::vector<Link>> links;
        /// The file whose opening brought it in, among whose libraries it finds its symbols.
        File* root = nullptr;
        std::optional<Symbols> symbols;
        std::optional<std::vector<LoadFailure>> failures;
    };

    File* file_at(const Candidate& candidate, const File* user);
    Link find(const std::string& name, const File* user);
    std::vector<File*> scope_of(File& root);
    const Symbols& symbols_of(File& file);
    Outcome outcome_of(const Link& link, const File* user);
    void check_link(const Link& link, const File* user, std::vector<LoadFailure>& failures);
    std::vector<LoadFailure> check_symbols(File& file);
    void find_meant(LoadFailure& failure, const File& user, const Link& link);

    Copies copies_;
    LibrarySearch search_;
    std::map<Identity, File> files_;
    std::map<std::string, File*> names_;
    File* program_ = nullptr;
    std::vector<File*> global_;
};

}  // namespace mrcudapy::detail
