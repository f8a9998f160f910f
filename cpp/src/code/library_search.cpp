#include "code/library_search.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {

namespace fs = std::filesystem;

namespace {

constexpr const char* cache_path = "/etc/ld.so.cache";

LibrarySearch::Folders folders_in(std::string_view list, const fs::path& file) {
    LibrarySearch::Folders folders;
    for (const std::string_view entry : split(list, ':')) {
        std::string folder(entry);
        for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
            if (entry.starts_with(origin))
                folder = cat(file.parent_path().native(), entry.substr(origin.size()));
        }
        if (!folder.empty()) folders.emplace_back(folder);
    }
    return folders;
}

}  // namespace

LibrarySearch::Folders LibrarySearch::handed_down(const fs::path& file, const LoaderNeeds& needs,
                                                  const Folders& inherited) {
    Folders folders = needs.runpath ? Folders{} : folders_in(needs.rpath, file);
    for (const fs::path& folder : inherited) {
        if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
    return folders;
}

std::vector<fs::path> LibrarySearch::candidates(const std::string& library, const fs::path& file,
                                                const LoaderNeeds& needs, const Folders& rpath) {
    if (library.find('/') != std::string::npos) return folders_in(library, file);
    std::vector<fs::path> paths;
    const auto look_in = [&](const Folders& folders) {
        for (const fs::path& folder : folders) paths.push_back(folder / library);
    };
    if (!needs.runpath) look_in(rpath);
    look_in(folders_in(environment_variable("LD_LIBRARY_PATH").value_or(""), file));
    look_in(folders_in(needs.runpath.value_or(""), file));

    // Every format of the cache holds each library's whole path between two NULs.
    if (!cache_)
        cache_ = path_exists(cache_path) ? read_file(cache_path, std::size_t{16} << 20U) : "";
    const std::string ending = '/' + library + '\0';
    for (auto at = cache_->find(ending); at != std::string::npos; at = cache_->find(ending, at + 1))
        paths.emplace_back(&(*cache_)[cache_->rfind('\0', at) + 1]);
    look_in({"/lib64", "/usr/lib64", "/lib", "/usr/lib"});
    return paths;
}

}  // namespace mrcudapy::detail
