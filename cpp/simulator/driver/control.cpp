// What tests ask of the simulator. Every key of a command is optional:
//   "faults": [...]                          replaces the planted faults
//   "gpu": n, "attribute": n, "value": n     changes an attribute
//   "gpu": n, "patch": {...}                 changes the GPU's entry
//   "gpu": n, "reset": true                  does what another library's cudaDeviceReset would
//   "argument_sizes": [...]                  how many bytes of each argument launches record

#include "work.hpp"

using namespace simulator;

const char* simulator_control(const char* command) {
    const std::scoped_lock lock(mutex());
    Machine& m = machine();
    const Json request = Json::parse(command);
    m.catch_up();
    if (request.contains("faults")) m.spec["faults"] = request["faults"];
    if (request.contains("gpu")) {
        Gpu& gpu = m.gpus.at(request["gpu"]);
        if (request.contains("attribute")) gpu.attributes[request["attribute"]] = request["value"];
        if (request.contains("patch")) gpu.spec.merge_patch(request["patch"]);
        if (request.contains("reset")) reset(gpu);
    }
    if (request.contains("argument_sizes"))
        work().argument_sizes = request["argument_sizes"].get<std::vector<std::size_t>>();

    Json state{{"started", m.started_in != 0},
               {"calls", m.calls},
               {"contexts", Json::array()},
               {"peers", Json::array()}};
    for (const Gpu& gpu : m.gpus) {
        if (gpu.context_id != 0) state["contexts"].push_back(gpu.index);
        for (const Gpu* peer : gpu.peers) state["peers"].push_back({gpu.index, peer->index});
    }
    state.update(work_report());
    thread_local std::string reply;
    reply = state.dump();
    return reply.c_str();
}
