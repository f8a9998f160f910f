#include "recorded_probes.hpp"

#include <map>

#include "schema.hpp"

namespace mrcudapy::testing {
namespace {

std::optional<std::size_t> position_in(const Json& file, const std::string& uuid) {
    for (std::size_t i = 0; i < file["gpus"].size(); ++i) {
        if (file["gpus"][i].value("uuid", "") == uuid) return i;
    }
    return std::nullopt;
}

void add_link_fault(Json& file, std::size_t from, std::size_t to, const std::string& kind,
                    const std::string& effect) {
    const Json fault{{"from", from}, {"to", to}, {"kind", kind}, {"effect", effect}};
    if (file["link_faults"].empty() || file["link_faults"].back() != fault)
        file["link_faults"].push_back(fault);
}

void add_self_test_faults(Json& file, const SelfTest& test) {
    const auto at = position_in(file, test.uuid);
    if (!at) return;
    Json& gpu = file["gpus"][*at];
    for (const Mismatch& each : test.mismatches) {
        if (each.multiprocessor) {
            gpu["bad_multiprocessor"] = *each.multiprocessor;
            if (is_unit(each.test)) gpu["bad_unit"] = each.test;
        } else if (each.test == "upload" || each.test == "download") {
            add_link_fault(file, *at, *at, each.test, "corrupt");
        } else {
            gpu["stuck_bit"] = 1000;
        }
    }
    for (const UnitResult& unit : test.units) {
        if (!unit.lagging.empty()) gpu["slow_multiprocessor"] = unit.lagging.front();
    }
    for (const Xid& xid : test.xids.value_or(std::vector<Xid>{}))
        gpu["status"]["new_xids"].push_back(xid.code);
    if (test.new_ecc_errors > 0U) gpu["status"]["ecc_uncorrected_growth"] = 1;
}

void add_peer_faults(Json& file, const PeerReport& report) {
    const std::map<PeerVerdict, std::string> effects{{PeerVerdict::corrupt, "corrupt"},
                                                     {PeerVerdict::timed_out, "hang"},
                                                     {PeerVerdict::failed, "error"}};
    for (const PeerCheck& check : report.checks) {
        const auto from = position_in(file, report.uuids.at(check.accessor));
        const auto to = position_in(file, report.uuids.at(check.peer));
        for (const auto& [kind, verdict] :
             {std::pair{"copy", check.copy}, std::pair{"read", check.kernel_read},
              std::pair{"write", check.kernel_write}}) {
            if (from && to && effects.contains(verdict))
                add_link_fault(file, *from, *to, kind, effects.at(verdict));
        }
    }
}

}  // namespace

void add_probe_faults(Json& file, const Machine& machine) {
    for (const Gpu& gpu : machine.gpus) {
        if (gpu.self_test) add_self_test_faults(file, *gpu.self_test);
    }
    if (machine.peer_report) add_peer_faults(file, *machine.peer_report);
}

}  // namespace mrcudapy::testing
