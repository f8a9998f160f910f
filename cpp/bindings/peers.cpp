#include <pybind11/typing.h>

#include "mrcudapy/peer_access.hpp"
#include "mrcudapy/peer_matrix.hpp"
#include "support/classes.hpp"
#include "topics.hpp"
#include "topology/peer_fields.hpp"

namespace mrcudapy::bindings {
namespace {

const PeerLink& link_at(const PeerMatrix& matrix, const Integer& accessor, const Integer& peer) {
    return matrix.link(accessor.as<int, std::out_of_range>("position"),
                       peer.as<int, std::out_of_range>("position"));
}

PeerMatrix from_rows(const std::vector<std::vector<Integer>>& access,
                     const std::optional<PeerMatrix::LabelRows>& links) {
    std::vector<std::vector<int>> rows;
    rows.reserve(access.size());
    for (const auto& row : access) rows.push_back(narrow<int>(row, "access"));
    return PeerMatrix::from_rows(rows, links);
}

void bind_matrix(py::module_& module) {
    auto cls = bind_class<PeerMatrix>(module, "PeerMatrix",
                                      "Which GPUs can reach which, and over what.\n\n"
                                      "Every member speaks of positions in `ordinals`. A pair is "
                                      "joined if it has access both ways.");
    cls.def(py::init([](const std::optional<DeviceList>& devices) {
                return without_gil(
                    [&] { return devices ? PeerMatrix(resolve(*devices)) : PeerMatrix(); });
            }),
            "devices"_a = py::none(), "Over `devices`, or all visible ones. Cost: describe.")
        .def_static("from_rows", from_rows, "access"_a, "links"_a = py::none(),
                    "From N x N of 0 or 1, and N x N of 'X', 'NV2', 'PIX', 'SYS'... Needs no GPU.")
        .def_property_readonly("ordinals", on_self(&PeerMatrix::ordinals),
                               "The CUDA ordinal at each position.")
        .def_property_readonly("pair_count", on_self(&PeerMatrix::pair_count),
                               "The number of joined pairs.")
        .def("__len__", on_self(&PeerMatrix::size))
        .def(
            "__iter__",
            [](const PeerMatrix& self) -> py::typing::Iterator<std::vector<bool>> {
                return py::iter(py::cast(self.tolist()));
            },
            "The rows of `tolist()`.")
        .def(
            "__getitem__",
            [](const PeerMatrix& self, const std::pair<Integer, Integer>& at) {
                return link_at(self, at.first, at.second).access;
            },
            "pair"_a, py::pos_only(),
            "`m[accessor, peer]`: whether the accessor could reach the peer's memory.")
        .def("tolist", on_self(&PeerMatrix::tolist), "One row for each accessor.")
        .def("link", link_at, "accessor"_a, "peer"_a, py::return_value_policy::copy,
             "All that is known of one direction.")
        .def(
            "subset",
            [](const PeerMatrix& self, const std::vector<Integer>& positions) {
                return self.subset(narrow<int>(positions, "position"));
            },
            "positions"_a, "The matrix over `positions`, in that order.")
        .def("islands", on_self(&PeerMatrix::islands),
             "Connected components, sorted. A lone GPU is an island.")
        .def("cliques", on_self(&PeerMatrix::cliques), Released(),
             "Maximal groups in which every pair is joined, sorted.\n\n"
             "Raises ValueError after 100,000 steps of search; real machines take a few hundred.")
        .def(
            "best_group",
            [](const PeerMatrix& self, const Integer& size) {
                return self.best_group(size.as<int>("size"));
            },
            "size"_a, Released(),
            "The group with the strongest weakest link, then strongest sum, then lowest "
            "positions.\n\n"
            "Exact up to 20 GPUs; above that, the best found in a bounded search.")
        .def("__repr__", [](const PeerMatrix& self) {
            return py::str("<PeerMatrix of {}: {} joined pairs>")
                .format(self.ordinals(), self.pair_count());
        });
    def_equality(cls);
    def_pickle(
        cls, [](const PeerMatrix& self) { return std::pair(self.ordinals(), self.links()); },
        [](const py::object& state) {
            auto [ordinals, links] =
                state.cast<std::pair<std::vector<int>, std::vector<PeerLink>>>();
            return PeerMatrix(std::move(ordinals), std::move(links));
        });
}

/// Python only: in C++ these names are the CUDA runtime's.
void bind_rcuda(py::module_& module) {
    module.def(
        "cudaDeviceCanAccessPeer",
        [](const DeviceLike& device, const DeviceLike& peer) {
            return device.resolve().can_access_peer(peer.resolve()) ? 1 : 0;
        },
        "device"_a, "peerDevice"_a, Released(),
        "1 if `device` could reach memory on `peerDevice`, else 0. Cost: describe.");
    module.def(
        "cudaDeviceEnablePeerAccess",
        [](const DeviceLike& peer, const Integer& flags) {
            enable_peer_access_strictly(default_device(), peer.resolve(),
                                        flags.as<unsigned>("flags"));
        },
        "peerDevice"_a, "flags"_a = 0, Released(),
        "Let the current device reach `peerDevice`. Keeps CUDA's errors. Cost: use.");
    module.def(
        "cudaDeviceDisablePeerAccess",
        [](const DeviceLike& peer) {
            disable_peer_access_strictly(default_device(), peer.resolve());
        },
        "peerDevice"_a, Released(),
        "Undo `cudaDeviceEnablePeerAccess`. Keeps CUDA's errors. Cost: use.");
}

}  // namespace

void bind_peers(py::module_& module) {
    bind_enum<LinkPath>(module, "LinkPath", "enum.Enum",
                        "What lies between two GPUs, in `nvidia-smi topo`'s terms.");
    bind_record<PeerLink>(module, "PeerLink",
                          "One direction between two GPUs, as the driver reports it.")
        .def_property_readonly("label", on_self(&PeerLink::label),
                               "'X', 'NV2', 'PIX'..., if the path is known.");
    bind_matrix(module);
    bind_rcuda(module);
}

}  // namespace mrcudapy::bindings
