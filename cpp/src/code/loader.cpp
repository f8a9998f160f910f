#include "code/loader.hpp"

#include <gnu/libc-version.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.hpp"
#include "base/waiting.hpp"
#include "code/disk_file.hpp"
#include "code/elf_file.hpp"
#include "code/processors.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

using Fault = LoadFailure::Kind;

std::optional<std::pair<dev_t, ino_t>> identity_of(const Loader::Path& path) {
    struct stat facts{};
    if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
    return std::pair(facts.st_dev, facts.st_ino);
}

DynamicSection section_of(const DiskFile& file) {
    if (file.bytes().bytes(0, SELFMAG) != ELFMAG) throw Malformed("is damaged, or is no library");
    if (auto section = DynamicSection::of(file.bytes())) return *std::move(section);
    throw Malformed("is not a shared library");
}

/// A search passes over a library that it may not read, or that is for another processor. A damaged
/// one stops it.
bool is_passed_over(const Loader::Path& path, int machine) try {
    const DiskFile file(path);
    if (file.bytes().size() < sizeof(Elf64_Ehdr) || file.bytes().bytes(0, SELFMAG) != ELFMAG)
        return false;
    const auto header = file.bytes().get<Elf64_Ehdr>(0, "ELF header");
    return header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != machine;
} catch (const Malformed&) {
    return true;
}

/// From 2.41 on, glibc does not make the stack executable for a library that is opened later.
bool stack_is_settled() {
    return strverscmp(gnu_get_libc_version(), "2.41") >= 0 &&
           environment_variable("GLIBC_TUNABLES").value_or("").find("rtld.execstack=2") ==
               std::string::npos;
}

bool is_the_drivers_symbol(std::string_view name) {
    return name.starts_with("nvml") ||
           (name.starts_with("cu") && name.size() > 2 && std::isupper(name[2]) != 0);
}

}  // namespace

bool is_nvidias_library(std::string_view path) {
    constexpr auto starts = std::to_array<std::string_view>(
        {"libcublas",    "libcudnn",    "libcudss",    "libcufft",    "libcufile",  "libcurand",
         "libcusolver",  "libcusparse", "libcutensor", "libcupti",    "libnccl",    "libnpp",
         "libnvblas",    "libnvcomp",   "libnvinfer",  "libnvjpeg",   "libnvshmem", "libnvrtc",
         "libnvJitLink", "libnvperf",   "libcudart",   "libcudadevrt"});
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return name.starts_with(start); });
}

bool is_part_of_the_driver(std::string_view name) {
    return name.starts_with("libcuda.so") || name.starts_with("libnvidia-") ||
           name.starts_with("libcudadebugger") || name.starts_with("libnvcuvid");
}

Loader::File* Loader::file_at(const Candidate& candidate, const File* user) {
    const auto identity = identity_of(candidate.path);
    if (!identity) return nullptr;
    if (const auto known = files_.find(*identity); known != files_.end()) return &known->second;
    if (candidate.route != Route::path && is_passed_over(candidate.path, user->needs.machine))
        return nullptr;
    check_interrupt();
    File& file = files_[*identity];
    file.found = candidate;
    try {
        file.needs = section_of(DiskFile(candidate.path)).needs();
        if (user != nullptr && file.needs.machine != user->needs.machine) {
            throw Malformed(cat("is built for ", processor_name(file.needs.machine),
                                ", and not for ", processor_name(user->needs.machine)));
        }
    } catch (const Malformed& error) {
        file.problem = error.what();
        file.needs = {};
    }
    file.rpath = LibrarySearch::handed_down(
        candidate.path, file.needs, user != nullptr ? user->rpath : LibrarySearch::Folders{});
    return &file;
}

/// A name that has been loaded once is not looked for again.
Loader::Link Loader::find(const std::string& name, const File* user) {
    if (const auto known = names_.find(name); known != names_.end()) return {name, known->second};
    const auto candidates =
        user == nullptr ? std::vector<Candidate>{{name}}
                        : search_.candidates(name, user->found.path, user->needs, user->rpath);
    for (const Candidate& candidate : candidates) {
        File* file = file_at(candidate, user);
        if (file == nullptr) continue;
        names_.emplace(name, file);
        if (!file->needs.soname.empty()) names_.emplace(file->needs.soname, file);
        return {name, file};
    }
    for (const Path& copy : copies_[name]) {
        if (File* file = file_at({copy}, user)) return {name, file, true};
    }
    return {name};
}

/// Breadth first, which decides both whose RPATH finds a library and whose symbol wins.
std::vector<Loader::File*> Loader::scope_of(File& root) {
    std::vector<File*> scope{&root};
    for (std::size_t i = 0; i < scope.size(); ++i) {
        File& file = *scope[i];
        if (!file.links) {
            file.root = &root;
            file.links.emplace();
            for (const std::string& name : file.needs.libraries) {
                if (!is_part_of_the_driver(name)) file.links->push_back(find(name, &file));
            }
        }
        for (const Link& link : *file.links) {
            if (link.file != nullptr && std::ranges::count(scope, link.file) == 0)
                scope.push_back(link.file);
        }
    }
    return scope;
}

const Symbols& Loader::symbols_of(File& file) {
    if (file.symbols) return *file.symbols;
    check_interrupt();
    try {
        return file.symbols.emplace(section_of(DiskFile(file.found.path)).symbols());
    } catch (const Malformed& error) {
        if (file.problem.empty()) file.problem = error.what();
        return file.symbols.emplace();
    }
}

/// Looks for another file of the link's name that has what the one taken lacks.
void Loader::find_meant(LoadFailure& failure, const File& user, const Link& link) {
    std::vector<Path> others = copies_[link.name];
    for (const Candidate& each :
         search_.candidates(link.name, user.found.path, user.needs, user.rpath))
        others.push_back(each.path);
    const auto would_do = [&](const Path& other) {
        if (!identity_of(other) || identity_of(other) == identity_of(link.file->found.path) ||
            is_passed_over(other, user.needs.machine))
            return false;
        try {
            const Symbols symbols = section_of(DiskFile(other)).symbols();
            if (failure.kind == Fault::unloadable) return true;
            return failure.kind == Fault::no_version
                       ? symbols.offers(failure.detail)
                       : symbols.defines(SymbolName(failure.symbols.front()), failure.detail);
        } catch (const Malformed&) {
            return false;
        }
    };
    const auto meant = std::ranges::find_if(others, would_do);
    if (meant != others.end()) failure.meant = *meant;
    if (meant == others.end() && failure.library.empty()) return;
    failure.library = link.name;
    failure.taken = link.file->found.path;
    failure.route = link.file->found.route;
}

void Loader::check_link(const Link& link, const File* user, std::vector<LoadFailure>& failures) {
    LoadFailure failure{.file = user != nullptr ? user->found.path : Path(), .library = link.name};
    if (link.file == nullptr) {
        failures.push_back(failure);
    } else if (symbols_of(*link.file); !link.file->problem.empty()) {
        failure.kind = Fault::unloadable;
        failure.detail = link.file->problem;
        failure.taken = link.file->found.path;
        if (user != nullptr) find_meant(failure, *user, link);
        failures.push_back(failure);
    } else if (const auto wants_it = [](const File* each) { return each->needs.executable_stack; };
               wants_it(link.file) && program_ != nullptr &&
               std::ranges::none_of(global_, wants_it) && stack_is_settled()) {
        failure.kind = Fault::no_stack;
        failure.taken = link.file->found.path;
        failures.push_back(failure);
    } else if (link.out_of_reach) {
        failure.kind = Fault::out_of_reach;
        failure.meant = link.file->found.path;
        failures.push_back(failure);
    }
}

std::vector<LoadFailure> Loader::check_symbols(File& file) {
    std::vector<File*> scope = global_;
    std::ranges::copy(scope_of(*file.root), std::back_inserter(scope));
    std::vector<const Link*> links;
    for (const File* each : scope_of(file)) {
        if (!each->links) continue;
        for (const Link& link : *each->links) links.push_back(&link);
    }
    // What a library that is not there would have defined is anybody's guess.
    if (std::ranges::any_of(links, [](const Link* link) {
            return link->file == nullptr || !link->file->problem.empty();
        }))
        return {};
    const auto file_named = [&](const std::string& name) -> File* {
        const auto link = std::ranges::find(links, name, &Link::name);
        return link == links.end() ? nullptr : (*link)->file;
    };

    std::map<std::string, LoadFailure> by_library;
    const Symbols& own = symbols_of(file);
    for (const auto& [index, version] : own.needed_versions()) {
        File* library = file_named(version.library);
        if (library != nullptr && !version.weak && !symbols_of(*library).offers(version.name))
            by_library[version.library] = {Fault::no_version, {}, version.library, version.name};
    }
    for (const auto& [name, version] : own.imports()) {
        const NeededVersion wanted = version != nullptr ? *version : NeededVersion{};
        const auto has_it = [&, symbol = SymbolName(name)](File* each) {
            return each != nullptr && symbols_of(*each).defines(symbol, wanted.name);
        };
        if (is_the_drivers_symbol(name) || is_part_of_the_driver(wanted.library) ||
            has_it(file_named(wanted.library)) || std::ranges::any_of(scope, has_it))
            continue;
        const LoadFailure first{Fault::no_symbol, {}, wanted.library, wanted.name};
        LoadFailure& failure = by_library.emplace(wanted.library, first).first->second;
        if (failure.detail == wanted.name) failure.symbols.emplace_back(name);
    }

    std::vector<LoadFailure> failures;
    for (auto& [library, failure] : by_library) {
        failure.file = file.found.path;
        for (const Link* link : links) {
            if (failure.taken.empty() && (library.empty() || library == link->name))
                find_meant(failure, file, *link);
        }
        failures.push_back(std::move(failure));
    }
    return failures;
}

Loader::Outcome Loader::outcome_of(const Link& link, const File* user) {
    Outcome outcome;
    check_link(link, user, outcome.failures);
    if (link.file == nullptr) return outcome;
    for (File* file : scope_of(*link.file)) {
        outcome.files.push_back(file->found.path);
        if (!file->failures && file->links) {
            file->failures.emplace();
            for (const Link& each : *file->links) check_link(each, file, *file->failures);
            std::ranges::move(check_symbols(*file), std::back_inserter(*file->failures));
        }
        if (file->failures)
            std::ranges::copy(*file->failures, std::back_inserter(outcome.failures));
    }
    return outcome;
}

Loader::Outcome Loader::start(const Path& program) {
    // A program's $ORIGIN is where it really is, not where a link to it is.
    const Link link = find(real_path(program.c_str()).value_or(program), nullptr);
    if (link.file == nullptr || !link.file->problem.empty()) return outcome_of(link, nullptr);
    program_ = link.file;
    std::string preloaded = environment_variable("LD_PRELOAD").value_or("");
    std::ranges::replace(preloaded, ' ', ':');
    std::vector<std::string> first;
    for (const std::string_view name : split(preloaded, ':')) {
        if (!name.empty() && find(std::string(name), program_).file != nullptr)
            first.emplace_back(name);
    }
    auto& libraries = program_->needs.libraries;
    libraries.insert(libraries.begin(), first.begin(), first.end());
    global_ = scope_of(*program_);
    return outcome_of(link, nullptr);
}

Loader::Outcome Loader::open(const std::string& name, const Path& caller) {
    const File* user = caller.empty() ? program_ : file_at({caller}, program_);
    return outcome_of(find(name, user), user);
}

void Loader::preload(const std::string& name) {
    if (File* file = find(name, program_).file) scope_of(*file);
}

std::vector<Loader::Path> Loader::definers(const std::string& symbol) {
    std::vector<Path> found;
    for (auto& [identity, file] : files_) {
        if (symbols_of(file).defines(SymbolName(symbol), "")) found.push_back(file.found.path);
    }
    return found;
}

std::vector<std::string> Loader::names_in(const Path& file) try {
    File* loaded = file_at({file}, program_);
    if (loaded == nullptr ||
        std::ranges::count(symbols_of(*loaded).imports(), "dlopen", &Symbols::Import::name) == 0)
        return {};
    const DiskFile opened(file);
    return ElfFile(opened.bytes()).library_names();
} catch (const Malformed&) {
    return {};  // Reading its GPU code reports the damage.
}

}  // namespace mrcudapy::detail
