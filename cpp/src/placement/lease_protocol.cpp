#include "placement/lease_protocol.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "os/process.hpp"

namespace mrcudapy::detail {
namespace {

constexpr int pid_shift = 6;
constexpr int share_shift = 28;
constexpr int key_shift = 34;
constexpr Mark pid_mask = (Mark{1} << 22) - 1;
constexpr Mark region_size = Mark{1} << key_shift;

/// FNV-1a.
std::uint64_t hash(std::string_view text) {
    std::uint64_t value = 0xCBF29CE484222325;
    for (const char c : text) value = (value ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    return value;
}

/// The first offset of a key's region. Region 0 is for identities.
Mark region_of(std::string_view key) {
    return static_cast<Mark>(1 + (hash(key) % ((1U << 29U) - 1))) << key_shift;
}

std::vector<Mark> marks_in(const LockFolder& folder, Mark region) {
    return folder.marks_between(region, region + (region_size - 1));
}

/// Where the parts of one job note which of its GPUs they took. Other jobs never look there.
Mark inner_region(Mark inherited) { return region_of(cat("inside ", inherited)); }

int share_of(Mark mark) {
    return mark < 0 ? 1 : static_cast<int>(mark >> share_shift & (max_share - 1)) + 1;
}

std::optional<int> pid_of(Mark mark) {
    if (mark < 0) return std::nullopt;
    return static_cast<int>(mark >> pid_shift & pid_mask);
}

Mark identity(int pid, const ProcessFacts& facts) {
    return static_cast<Mark>(hash(cat(pid, " ", facts.started)) % region_size);
}

/// This process's mark in a region, distinct from those in `taken` if it can be.
Mark new_mark(Mark region, int share, const std::vector<Mark>& taken) {
    const Mark first = region | Mark{share - 1} << share_shift | (getpid() & pid_mask) << pid_shift;
    // Rotating, so that a child of an earlier lease is not taken for a child of this one.
    static std::atomic<unsigned> turn{0};
    Mark mark = first;
    for (int tries = 0; tries < max_share; ++tries) {
        mark = first + (turn++ % max_share);
        if (std::ranges::count(taken, mark) == 0) break;
    }
    return mark;
}

}  // namespace

bool Occupancy::admits(int share) const {
    if (inherited) return true;  // A job never waits for itself.
    for (const Mark mark : marks) share = std::min(share, share_of(mark));
    return std::ssize(marks) < share;
}

Occupancy read_occupancy(const LockFolder& folder, const std::string& uuid) {
    Occupancy occupancy{marks_in(folder, region_of(uuid_digits(uuid)))};
    const std::string handed_down = environment_variable(lease_variable).value_or("");
    for (const std::string_view text : split(handed_down, ',')) {
        // One that is no longer marked has been released, and means nothing.
        const auto mark = parse_unsigned(text, 10);
        const auto found = std::ranges::find_if(occupancy.marks, [&](Mark each) {
            return each >= 0 && mark == static_cast<std::uint64_t>(each);
        });
        if (found != occupancy.marks.end()) return {marks_in(folder, inner_region(*found)), *found};
    }
    return occupancy;
}

std::optional<Mark> try_hold(const LockFolder& folder, const std::string& uuid, int share) {
    const Occupancy before = read_occupancy(folder, uuid);
    if (before.inherited) {
        // Sharing the job's own mark keeps the GPU held even if the job's first process ends.
        folder.mark(*before.inherited);
        folder.mark(new_mark(inner_region(*before.inherited), share, before.marks));
        if (read_occupancy(folder, uuid).inherited != before.inherited) return std::nullopt;
        return before.inherited;
    }
    const Mark region = region_of(uuid_digits(uuid));
    const Mark mark = new_mark(region, share, before.marks);
    folder.mark(mark);
    const Occupancy after{marks_in(folder, region)};
    if (!after.admits(share) || std::ranges::count(after.marks, mark) != 0) return std::nullopt;
    return mark;
}

void mark_identity(const LockFolder& folder) {
    if (const auto facts = process_facts("self")) folder.mark(identity(getpid(), *facts));
}

std::vector<LeaseHolder> read_holders(const LockFolder& folder, const std::string& uuid) {
    std::vector<LeaseHolder> holders;
    for (const Mark mark : marks_in(folder, region_of(uuid_digits(uuid)))) {
        LeaseHolder& holder = holders.emplace_back(LeaseHolder{pid_of(mark), share_of(mark)});
        const auto facts = holder.pid ? process_facts(cat(*holder.pid)) : std::nullopt;
        if (!facts) continue;
        const Mark proof = identity(*holder.pid, *facts);
        if (folder.marks_between(proof, proof).empty()) continue;
        holder.command = facts->command;
        holder.user = process_owner(*holder.pid);
    }
    std::ranges::sort(holders, {}, &LeaseHolder::pid);
    return holders;
}

std::string holders_text(const Occupancy& occupancy) {
    std::vector<std::string> names;
    names.reserve(occupancy.marks.size());
    for (const Mark mark : occupancy.marks)
        names.push_back(mark < 0 ? "another program's lock" : cat("pid ", *pid_of(mark)));
    std::ranges::sort(names);
    return join(names);
}

}  // namespace mrcudapy::detail
