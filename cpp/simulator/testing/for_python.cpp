// For mrcudapy.testing, through ctypes: an extension module would be tied to the real library in a
// process that has imported it.

#include <filesystem>

#include "description.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/testing.hpp"
#include "simulation.hpp"

namespace mrcudapy::testing {
namespace {

Json launch_json(const Launch& launch) {
    Json arguments = Json::array();
    for (const Launch::Argument& each : launch.arguments) {
        arguments.push_back({{"address", reinterpret_cast<std::uintptr_t>(each.bytes.data())},
                             {"size", each.bytes.size()},
                             {"dtype", each.dtype ? Json(dtype_info(*each.dtype).name) : Json()},
                             {"shape", each.shape ? Json(*each.shape) : Json()},
                             {"pointer", each.pointer},
                             {"to_const", each.to_const}});
    }
    return arguments;
}

Json summaries() {
    Json all;
    for (const std::string& name : machine_names()) {
        all[name] = machine_files().contains(name)
                        ? Json::parse(machine_files().at(name))["summary"].get<std::string>()
                        : "One " + model_named(name)["name"].get<std::string>();
    }
    return all;
}

Json answer_to(const std::string& verb, const Json& request) {
    if (verb == "list") return summaries();
    if (verb == "describe") return describe_machine(request["machine"], request["options"]);
    if (verb == "save")
        return save_simulation(request["description"], request["folder"].get<std::string>());
    inject_options(request["options"]);
    return {};
}

}  // namespace
}  // namespace mrcudapy::testing

/// Gives {"result": ...} or {"error": text}, which lasts until this thread's next call.
extern "C" MRCUDAPY_API const char* mrcudapy_testing_call(const char* verb, const char* request) {
    using namespace mrcudapy::testing;
    Json reply;
    try {
        reply["result"] = answer_to(verb, Json::parse(request));
    } catch (const std::filesystem::filesystem_error& error) {
        reply = {{"errno", error.code().value()},
                 {"error", error.code().message()},
                 {"path", error.path1()}};
    } catch (const std::exception& error) {
        reply = {{"error", error.what()}};
    }
    thread_local std::string text;
    text = reply.dump(-1, ' ', false, Json::error_handler_t::replace);
    return text.c_str();
}

/// `function` takes the arguments as JSON. It gives null, or the text of its exception.
extern "C" MRCUDAPY_API void mrcudapy_testing_stand_in(const char* kernel,
                                                       const char* (*function)(const char*)) {
    using namespace mrcudapy::testing;
    stand_in(kernel, [function](const Launch& launch) {
        constexpr int launch_failure = 719;
        if (const char* problem = function(launch_json(launch).dump().c_str()))
            throw mrcudapy::CudaError(launch_failure, problem);
    });
}
