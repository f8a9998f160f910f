#pragma once

#include <pybind11/pybind11.h>

namespace mrcudapy::bindings {

void bind_aliases(pybind11::module_& module);
void bind_errors(pybind11::module_& module);
void bind_attributes(pybind11::module_& module);
void bind_finding(pybind11::module_& module);
void bind_code_records(pybind11::module_& module);
void bind_code(pybind11::module_& module);
void bind_device_info(pybind11::module_& module);
void bind_device(pybind11::module_& module);
void bind_peers(pybind11::module_& module);
void bind_machine(pybind11::module_& module);
void bind_health(pybind11::module_& module);
void bind_gpu(pybind11::module_& module);
void bind_options(pybind11::module_& module);
void bind_cuda_stream(pybind11::module_& module);
void bind_memory_cache(pybind11::module_& module);
void bind_device_array(pybind11::module_& module);
void bind_transfer(pybind11::module_& module);
void bind_kernel(pybind11::module_& module);
void bind_placement(pybind11::module_& module);
void bind_pool(pybind11::module_& module);
void bind_cuda_accel(pybind11::module_& module);
void bind_quarantine(pybind11::module_& module);
void bind_lease(pybind11::module_& module);
void bind_probe_results(pybind11::module_& module);
void bind_probe(pybind11::module_& module);
void bind_watch(pybind11::module_& module);
/// Gives some classes a table, for `print` and notebooks.
void bind_views(pybind11::module_& module);
/// For other modules' casters.
void offer_python_api();

}  // namespace mrcudapy::bindings
