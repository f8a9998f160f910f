#include <string>

#include "mrcudapy/version.hpp"
#include "topics.hpp"

namespace py = pybind11;
using namespace mrcudapy::bindings;

PYBIND11_MODULE(_core, module) {
    // Classes take their __module__ from here, so reprs and pickles name the public package.
    const py::object real_name = module.attr("__name__");
    module.attr("__name__") = "mrcudapy";

    // A class must be bound before the signatures that name it.
    bind_aliases(module);
    bind_errors(module);
    bind_attributes(module);
    bind_finding(module);
    bind_code_records(module);
    bind_device_info(module);
    bind_device(module);
    bind_peers(module);
    bind_probe_results(module);
    bind_health(module);
    bind_gpu(module);
    bind_machine(module);
    bind_code(module);
    bind_quarantine(module);
    bind_placement(module);
    bind_lease(module);
    bind_options(module);
    bind_cuda_stream(module);
    bind_memory_cache(module);
    bind_device_array(module);
    bind_transfer(module);
    bind_kernel(module);
    bind_pool(module);
    bind_cuda_accel(module);
    bind_probe(module);
    bind_watch(module);
    bind_views(module);
    offer_python_api();

    module.attr("__name__") = real_name;
    module.attr("__version__") = mrcudapy::library_version();
    py::list names;
    for (const auto& item : py::dict(module.attr("__dict__"))) {
        if (!item.first.cast<std::string>().starts_with('_')) names.append(item.first);
    }
    names.attr("sort")();
    module.attr("__all__") = names;
}
