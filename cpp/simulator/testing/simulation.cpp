#include "simulation.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>

#include "adapters.hpp"
#include "base/text.hpp"
#include "description.hpp"
#include "faults.hpp"
#include "mrcudapy/testing.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "os/libraries.hpp"
#include "os/process.hpp"
#include "state.hpp"
#include "xids.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

constexpr const char* machine_variable = "MRCUDAPY_MACHINE";

Json options_from(const Faults& faults) {
    const auto given = [](const auto& value) { return value ? Json(*value) : Json(); };
    return without_nulls({
        {"lost", faults.lost},
        {"busy", faults.busy},
        {"ecc_errors", faults.ecc_errors},
        {"needs_reset", faults.needs_reset},
        {"bad_memory", faults.bad_memory},
        {"overheated", faults.overheated},
        {"narrow_pcie", faults.narrow_pcie},
        {"nvlink_down", faults.nvlink_down},
        {"prohibited", faults.prohibited},
        {"slow", faults.slow},
        {"bad_unit", faults.bad_unit},
        {"xid", faults.xid},
        {"hung", faults.hung},
        {"gpus", given(faults.gpus)},
        {"model", given(faults.model)},
        {"driver", given(faults.driver)},
        {"mask", given(faults.mask)},
        {"skip_kernels", faults.skip_kernels ? Json(true) : Json()},
    });
}

/// Each Xid that has no time yet is due so many seconds from now.
void start_clock(Json& machine) {
    for (Json& gpu : machine["gpus"]) {
        if (!gpu.contains("xids")) continue;
        for (Json& xid : gpu["xids"])
            xid.emplace("due", simulator::shared_time() + xid.value("after", 0.0));
    }
}

/// Removed when the process that made it ends.
struct TemporaryFolder {
    TemporaryFolder() {
        if (mkdtemp(path.data()) == nullptr) fail_on_file("make the folder", path);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        if (owner == getpid()) std::filesystem::remove_all(path, ignored);
    }

    std::string path = std::filesystem::temp_directory_path() / "mrcudapy-XXXXXX";
    int owner = getpid();
};

}  // namespace

Json save_simulation(Json machine, const std::filesystem::path& folder) {
    Json files = adapter_files(machine);
    files.update(machine.value("files", Json::object()));
    machine["files"] = files;
    start_clock(machine);
    machine["attribute_numbers"] = table("attribute_numbers");
    const std::filesystem::path path = std::filesystem::absolute(folder) / "machine.json";
    write_file(path, machine.dump(-1, ' ', false, Json::error_handler_t::replace));
    const std::string others = environment_variable("LD_LIBRARY_PATH").value_or("");
    const bool listed = split(others, ':')[0] == own_folder().native();
    return {
        {machine_variable, path},
        {"MRCUDAPY_LOCK_DIR", path.parent_path()},
        {"MRCUDAPY_STATE_DIR", path.parent_path() / "state"},
        {"MRCUDAPY_LEASE", nullptr},
        {"CUDA_VISIBLE_DEVICES", machine.value("mask", Json())},
        {"CUDA_DEVICE_ORDER", machine.value("device_order", Json())},
        {"CUDA_MPS_PIPE_DIRECTORY", nullptr},
        {"LD_LIBRARY_PATH",
         listed ? others : cat(own_folder().native(), others.empty() ? "" : ":", others)},
    };
}

void inject_options(const Json& options) {
    require_injectable(options);
    const auto path = environment_variable(machine_variable);
    if (!path) throw std::logic_error("no simulated machine has been chosen");
    // Two processes may inject at once.
    const Descriptor turn(
        open(std::filesystem::path(*path).parent_path().append("machine.lock").c_str(),
             O_RDONLY | O_CREAT | O_CLOEXEC, 0666));
    flock(turn.get(), LOCK_EX);
    Json machine = Json::parse(read_file(*path, std::size_t{1} << 28U));
    apply_faults(machine, options);
    start_clock(machine);
    write_file(*path, machine.dump());
}

std::string use_machine(const std::string& machine, const Faults& faults) {
    if (simulator_in_use()) {
        throw std::logic_error(
            "a machine must be chosen before anything asks about GPUs, so only once in a process. "
            "Run each test in a process of its own");
    }
    const Json description = describe_machine(machine, options_from(faults));
    static const TemporaryFolder folder;
    const Json variables = save_simulation(description, folder.path);
    for (const auto& [name, value] : variables.items()) {
        if (value.is_null()) {
            unsetenv(name.c_str());
        } else {
            setenv(name.c_str(), value.get_ref<const std::string&>().c_str(), 1);
        }
    }
    // By its path, or the real one might be found first.
    Library::open(own_folder() / "libnvidia-ml.so.1");
    // In a wheel, this is site-packages.
    add_package_folder(own_folder().parent_path().parent_path().parent_path());
    return description.value("filled_in", "");
}

void inject(const Faults& faults) { inject_options(options_from(faults)); }

std::vector<std::string> machine_names() {
    Files all = machine_files();
    all.insert(model_files().begin(), model_files().end());
    return names_in(all);
}

}  // namespace mrcudapy::testing
