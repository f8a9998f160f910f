#include "faults.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "driver/start_findings.hpp"
#include "schema.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

constexpr std::size_t max_gpus = 72;

/// What each fault lays over a GPU.
Json fault_patches(const Json& gpu) {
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
        for (const std::size_t number : numbers) {
            if (number >= gpus.size())
                throw std::invalid_argument(cat(name, ": there is no GPU ", number, " among the ",
                                                gpus.size(),
                                                " of this machine, which are counted from 0"));
            if (name == "nvlink_down" && !has_nvlink(machine, number))
                throw std::invalid_argument(cat(name, ": GPU ", number, " has no NVLink"));
            gpus[number].merge_patch(fault_patches(gpus[number])[name]);
        }
    }
    if (!options.value("hung", false)) return;
    for (const char* call : {"nvmlInit_v2", "nvmlDeviceGetCount_v2", "cudaGetDeviceCount"})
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
