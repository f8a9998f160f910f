#include "machine/package_reader.hpp"

#include <pybind11/stl/filesystem.h>

#include <algorithm>
#include <array>

#include "code/collector.hpp"
#include "code/loader.hpp"
#include "topics.hpp"

namespace mrcudapy::bindings {
namespace {

using detail::Loader;
using detail::LoadFailure;

struct PackageReader {
    detail::Collector collector;
    Loader loader;
};

py::tuple as_tuple(const LoadFailure& failure) {
    constexpr auto kinds = std::to_array(
        {"not_found", "out_of_reach", "unloadable", "no_version", "no_symbol", "unloadable"});
    py::list symbols;
    for (const std::string& symbol : failure.symbols) symbols.append(OsText{symbol});
    const Finding words = explain(failure);
    return py::make_tuple(kinds.at(static_cast<std::size_t>(failure.kind)), OsText{failure.file},
                          OsText{failure.library}, py::tuple(symbols), OsText{failure.taken},
                          OsText{failure.meant}, failure.lacks_system_version(),
                          py::make_tuple(words.id, words.cause, words.evidence, words.remedy));
}

py::list add_paths(PackageReader& self, const std::vector<OsText>& paths) {
    const std::size_t before = self.collector.loadable().size();
    without_gil([&] {
        for (const OsText& path : paths) self.collector.add(path.bytes);
    });
    py::list found;
    for (const auto& each : std::span(self.collector.loadable()).subspan(before)) {
        py::list libraries;
        for (const std::string& name : each.needs.libraries) libraries.append(OsText{name});
        if (!each.needs.is_program)
            found.append(py::make_tuple(OsText{each.path}, each.has_kernels, py::tuple(libraries),
                                        detail::is_nvidias_library(each.path.native())));
    }
    return found;
}

py::list open_library(PackageReader& self, const OsText& name, const OsText& caller) {
    const Loader::Outcome outcome = without_gil([&] {
        Loader::Outcome opened = self.loader.open(name.bytes, caller.bytes);
        for (const Loader::Path& path : opened.files) self.collector.add_dependency(path);
        return opened;
    });
    py::list failures;
    for (const LoadFailure& failure : outcome.failures) failures.append(as_tuple(failure));
    return failures;
}

GpuCode finish_reading(const PackageReader& self, const OsText& name,
                       const std::vector<OsText>& libraries,
                       const std::vector<std::tuple<int, OsText, OsText, OsText, OsText>>& rows,
                       bool prebuilt) {
    std::set<std::string> missing;
    for (const OsText& library : libraries) missing.insert(library.bytes);
    std::vector<Finding> problems;
    problems.reserve(rows.size());
    for (const auto& [severity, id, cause, evidence, remedy] : rows) {
        problems.push_back(
            {id.bytes, static_cast<Severity>(severity), cause.bytes, evidence.bytes, remedy.bytes});
    }
    GpuCode code = self.collector.code(name.bytes, missing, std::move(problems));
    code.prebuilt = prebuilt;
    return code;
}

}  // namespace

py::object bind_package_reader(GpuCode::WheelReader read_wheel) {
    return py::class_<PackageReader>(py::handle(), "PackageReader", py::module_local())
        .def(py::init([read_wheel = std::move(read_wheel)] {
            return PackageReader{detail::Collector(read_wheel), Loader()};
        }))
        .def_static("search_first", detail::search_first)
        .def("add", add_paths)
        .def("start",
             [](PackageReader& self, const OsText& program, const std::vector<OsText>& libraries) {
                 Loader::Copies copies;
                 for (const OsText& each : libraries)
                     copies[Loader::Path(each.bytes).filename()].emplace_back(each.bytes);
                 self.loader = Loader(std::move(copies));
                 without_gil([&] { self.loader.start(program.bytes); });
             })
        .def("preload",
             [](PackageReader& self, const OsText& path) { self.loader.preload(path.bytes); })
        .def("open", open_library)
        .def("definers", [](PackageReader& self,
                            const OsText& symbol) { return self.loader.definers(symbol.bytes); })
        .def("names_in",
             [](PackageReader& self, const OsText& file) {
                 py::list names;
                 for (const std::string& name : self.loader.names_in(file.bytes))
                     names.append(OsText{name});
                 return names;
             })
        .def("finish", finish_reading);
}

}  // namespace mrcudapy::bindings
