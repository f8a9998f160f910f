#pragma once

#include "classes/casters.hpp"
#include "mrcudapy/device.hpp"
#include "mrcudapy/gpu.hpp"
#include "mrcudapy/machine.hpp"
#include "mrcudapy/waiting.hpp"

// Every way of saying which device. Anything else gets one line that says what to pass.

namespace mrcudapy::bindings {

/// Holds no Python object. Its members may block, and need no GIL.
class DeviceLike {
public:
    DeviceLike() = default;
    explicit DeviceLike(const py::handle& source);

    /// As Machine::find() takes it.
    std::string text() const;
    Device resolve() const;
    /// The Gpu that was given, or else this machine's.
    Gpu record(std::optional<Seconds> timeout = std::nullopt) const;
    /// The same, for several names: `survey` is filled by the first that needs one.
    Gpu record(std::optional<Seconds> timeout, std::optional<Machine>& survey) const;

private:
    std::variant<int, std::string, Device, std::shared_ptr<const Gpu>> given_;
};

struct DeviceList {
    std::vector<DeviceLike> items;

    /// As DeviceLike::record(), with one survey at most.
    std::vector<Gpu> records(Seconds timeout) const;
};

DeviceList device_list(const py::handle& source);

std::optional<Device> resolve(const std::optional<DeviceLike>& wanted);
std::vector<Device> resolve(const DeviceList& wanted);

}  // namespace mrcudapy::bindings

namespace pybind11::detail {

template <>
struct type_caster<mrcudapy::bindings::DeviceLike> {
    PYBIND11_TYPE_CASTER(mrcudapy::bindings::DeviceLike, const_name("DeviceLike"));

    bool load(handle source, bool /*convert*/) {
        value = mrcudapy::bindings::DeviceLike(source);
        return true;
    }
};

template <>
struct type_caster<mrcudapy::bindings::DeviceList> {
    PYBIND11_TYPE_CASTER(mrcudapy::bindings::DeviceList,
                         const_name("collections.abc.Sequence[DeviceLike]"));

    bool load(handle source, bool /*convert*/) {
        value = mrcudapy::bindings::device_list(source);
        return true;
    }
};

}  // namespace pybind11::detail
