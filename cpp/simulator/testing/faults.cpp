#include "faults.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "driver/start_findings.hpp"
#include "schema.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

constexpr std::size_t max_gpus = 72;

/// A GPU's number, and for text such as "3:fp32", what follows it.
std::pair<std::size_t, std::string> split_fault(const std::string& name, const Json& entry) {
    if (entry.is_number()) return {entry, ""};
    const std::string text = entry;
    const auto parts = split(text, ':');
    const auto number = parse_unsigned(parts[0]);
    if (!number || parts.size() != 2)
        throw std::invalid_argument(cat(name, ": ", in_quotes(text), " is not such as ",
                                        name == "xid" ? "3:79@2s" : "3:tensor_bf16"));
    return {*number, std::string(parts[1])};
}

/// From such as "79" or "79@2s".
Json timed_xid(const std::string& text) {
    const auto parts = split(text, '@');
    const auto code = parse_unsigned(parts[0]);
    const std::string_view time = parts.size() == 1 ? "0s" : parts[1];
    const std::size_t digits = std::min(time.find_first_not_of("0123456789."), time.size());
    const std::map<std::string_view, double> units{{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    const auto number = leading_number(time.substr(0, digits));
    if (!code || code == 0U || code > 999U || parts.size() > 2 || !number ||
        std::ranges::count(time, '.') > 1 || !units.contains(time.substr(digits)))
        throw std::invalid_argument(
            cat("xid: ", in_quotes(text), " is not an Xid and a time, such as 79@2s or 31@500ms"));
    return {{"code", *code}, {"after", *number * units.at(time.substr(digits))}};
}

/// What each fault lays over a GPU.
Json fault_patches(const Json& gpu, const std::string& detail) {
    const std::uint64_t most = gpu["total_memory"].get<std::uint64_t>() / 10 * 9;
    const Json job{{"pid", 4'000'000}, {"name", "python"}, {"used_memory", most}};
    return {
        {"lost", {{"lost", true}}},
        {"busy",
         {{"used_memory", most}, {"processes", Json::array({job})}, {"status", {{"load", 100}}}}},
        {"ecc_errors", {{"status", {{"ecc_uncorrected", 2}}}}},
        {"needs_reset",
         {{"nvml", {{"nvmlDeviceGetTotalEccErrors", 16}}},
          {"status", {{"recovery_action", "reset"}}}}},
        {"bad_memory", {{"stuck_bit", 1000}}},
        {"overheated", {{"status", {{"temperature", 92}, {"throttling", 0x48}}}}},
        {"narrow_pcie", {{"status", {{"pcie_width", 4}}}}},
        {"nvlink_down", {{"nvlinks_down", 1}}},
        {"bad_unit", {{"bad_unit", detail}}},
        {"slow", {{"speed", 0.5}}},
        {"prohibited", {{"attributes", {{"ComputeMode", 2}}}}},
    };
}

/// As cudaDriverGetVersion gives it.
int cuda_of_driver(const std::string& driver) {
    const auto branch = parse_unsigned(split(driver, '.')[0]);
    if (!branch || *branch < 450 || *branch > 9999)
        throw std::invalid_argument(
            cat("driver must be a version from 450 on, such as 535 or 535.54.03, not ",
                in_quotes(driver)));
    int cuda = 0;
    for (int number = 110; number < 200; ++number) {
        const auto oldest = oldest_driver_for({number / 10, number % 10});
        if (oldest && std::cmp_less_equal(*oldest, *branch))
            cuda = (number / 10 * 1000) + (number % 10 * 10);
    }
    return cuda;
}

bool has_nvlink(const Json& machine, std::size_t gpu) {
    const auto is_nvlink = [](const Json& label) {
        return label.get<std::string>().starts_with("NV");
    };
    return machine["gpus"][gpu].value("nvlinks", 0) > 0 ||
           (machine.contains("links") && std::ranges::any_of(machine["links"][gpu], is_nvlink));
}

void resize_gpus(Json& machine, std::size_t count) {
    const std::size_t present = machine["gpus"].size();
    if (count > (present == 1 ? max_gpus : present)) {
        throw std::invalid_argument(present == 1
                                        ? cat("gpus must be at most ", max_gpus, ", not ", count)
                                        : cat("gpus is ", count, ", but this machine has ", present,
                                              ". Only a single GPU is repeated"));
    }
    if (count > present) {
        for (const char* key : matrix_keys) machine.erase(key);
        for (const char* key : {"uuid", "pci", "cuda_order", "slices"})
            machine["gpus"][0].erase(key);
    }
    const auto resize = [count](Json& list) {
        if (!list.empty()) list.get_ref<Json::array_t&>().resize(count, Json(list[0]));
    };
    resize(machine["gpus"]);
    for (std::size_t i = 0; machine.contains("nics") && i < machine["nics"].size(); ++i) {
        if (machine["nics"][i].contains("paths")) resize(machine["nics"][i]["paths"]);
    }
}

}  // namespace

void require_options(const Json& options) {
    std::vector<std::string> known;
    for (const auto& [name, kind] : table("schema")["options"].items()) known.push_back(name);
    for (const auto& [name, value] : options.items()) {
        if (std::ranges::count(known, name) == 0)
            throw std::invalid_argument(no_such("fault", name, known));
    }
    require_kind(options, "options");
}

void reshape(Json& machine, const Json& options) {
    if (options.contains("gpus")) resize_gpus(machine, options["gpus"]);
    if (options.contains("model")) {
        model_named(options["model"]);
        for (Json& gpu : machine["gpus"]) {
            gpu["model"] = options["model"];
            for (const char* key :
                 {"name", "total_memory", "attributes", "pci_device_id", "status"})
                gpu.erase(key);
        }
    }
    Json& driver = machine["driver"];
    if (options.contains("driver")) {
        const Json& given = options["driver"];
        const std::string version = given.is_string() ? given.get<std::string>() : given.dump();
        driver = {{"version", version.find('.') == std::string::npos ? version + ".0" : version},
                  {"cuda", cuda_of_driver(version)}};
    }
    if (!driver.contains("cuda"))
        driver["cuda"] = driver.contains("version") ? cuda_of_driver(driver["version"]) : 0;
    for (const char* key : {"mask", "skip_kernels"}) {
        if (options.contains(key)) machine[key] = options[key];
    }
}

void apply_faults(Json& machine, const Json& options) {
    Json& gpus = machine["gpus"];
    for (const auto& [name, numbers] : options.items()) {
        if (!numbers.is_array()) continue;
        for (const Json& entry : numbers) {
            const auto [number, detail] = split_fault(name, entry);
            if (number >= gpus.size())
                throw std::invalid_argument(cat(name, ": there is no GPU ", number, " among the ",
                                                gpus.size(),
                                                " of this machine, which are counted from 0"));
            if (name == "nvlink_down" && !has_nvlink(machine, number))
                throw std::invalid_argument(cat(name, ": GPU ", number, " has no NVLink"));
            if (name == "bad_unit") require_kind(detail, "unit", name);
            if (name == "xid") {
                gpus[number]["xids"].push_back(timed_xid(detail));
            } else {
                gpus[number].merge_patch(fault_patches(gpus[number], detail)[name]);
            }
        }
    }
    if (!options.value("hung", false)) return;
    for (const char* call :
         {"nvmlInit_v2", "nvmlDeviceGetCount_v2", "nvmlEventSetWait_v2", "cudaGetDeviceCount"})
        machine["faults"].push_back({{"call", call}, {"sleep", 1e6}});
}

void require_injectable(const Json& options) {
    require_options(options);
    for (const auto& [name, value] : options.items()) {
        if (!value.is_array() && name != "hung")
            throw std::invalid_argument(cat(name, " cannot change once the machine is in use"));
    }
}

}  // namespace mrcudapy::testing
