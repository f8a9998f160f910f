#include "device/device_like.hpp"

#include "interpreter/gil.hpp"
#include "mrcudapy/machine.hpp"

namespace mrcudapy::bindings {

namespace {

std::string full_type_name_of(const py::handle& value) {
    return value.is_none() ? "None" : py::detail::get_fully_qualified_tp_name(Py_TYPE(value.ptr()));
}

}  // namespace

DeviceLike::DeviceLike(const py::handle& source) {
    if (py::isinstance<Device>(source)) {
        given_ = source.cast<Device>();
    } else if (py::isinstance<py::str>(source)) {
        given_ = source.cast<OsText>().bytes;
    } else if (py::detail::make_caster<Integer> caster;
               !PyBool_Check(source.ptr()) && caster.load(source, false)) {
        const auto& number = py::detail::cast_op<Integer&>(caster);
        if (number.fits<int>() && number.value < 10'000) {
            given_ = number.as<int>("device");
        } else {
            given_ = "#" + number.text();  // Matches nothing, and is reported like any other.
        }
    } else if (py::isinstance<Gpu>(source)) {
        given_ = std::make_shared<const Gpu>(source.cast<const Gpu&>());
    } else if (is_a<"torch", "device">(source)) {
        const std::string name = py::str(source);
        if (!name.starts_with("cuda"))
            throw py::value_error("a CUDA device is needed, not torch.device('" + name + "')");
        given_ = name;
    } else {
        throw py::type_error(
            "a device must be a Device, a Gpu, an ordinal, a torch.device, or text such as "
            "'cuda:1' or a UUID, not " +
            full_type_name_of(source));
    }
}

std::string DeviceLike::text() const {
    if (const auto* ordinal = std::get_if<int>(&given_)) return std::to_string(*ordinal);
    if (const auto* gpu = std::get_if<std::shared_ptr<const Gpu>>(&given_)) return (*gpu)->uuid;
    const auto* id = std::get_if<std::string>(&given_);
    return id != nullptr && *id != "cuda" ? *id : resolve().uuid();
}

Device DeviceLike::resolve() const {
    if (const auto* ordinal = std::get_if<int>(&given_)) return Device(*ordinal);
    if (const auto* id = std::get_if<std::string>(&given_)) return Device(*id);
    if (const auto* device = std::get_if<Device>(&given_)) return *device;
    return std::get<std::shared_ptr<const Gpu>>(given_)->device();
}

Gpu DeviceLike::record(std::optional<Seconds> timeout) const {
    std::optional<Machine> survey;
    return record(timeout, survey);
}

Gpu DeviceLike::record(std::optional<Seconds> timeout, std::optional<Machine>& survey) const {
    if (const auto* gpu = std::get_if<std::shared_ptr<const Gpu>>(&given_)) return **gpu;
    if (!survey) survey = timeout ? scan_in_helper(*timeout) : scan();
    return survey->find(text());
}

std::vector<Gpu> DeviceList::records(Seconds timeout) const {
    std::vector<Gpu> found;
    found.reserve(items.size());
    std::optional<Machine> survey;
    for (const DeviceLike& each : items) found.push_back(each.record(timeout, survey));
    return found;
}

DeviceList device_list(const py::handle& source) {
    if (py::isinstance<py::str>(source) || py::isinstance<py::bytes>(source) ||
        !py::isinstance<py::iterable>(source))
        throw py::type_error("a list of devices is needed, such as [0, 1], not " +
                             full_type_name_of(source));
    DeviceList list;
    for (const py::handle item : source) list.items.emplace_back(item);
    return list;
}

std::optional<Device> resolve(const std::optional<DeviceLike>& wanted) {
    return wanted ? std::optional(wanted->resolve()) : std::nullopt;
}

std::vector<Device> resolve(const DeviceList& wanted) {
    std::vector<Device> found;
    found.reserve(wanted.items.size());
    for (const DeviceLike& each : wanted.items) found.push_back(each.resolve());
    return found;
}

}  // namespace mrcudapy::bindings
