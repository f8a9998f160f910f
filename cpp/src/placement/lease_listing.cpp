// Who holds and who waits.

#include <algorithm>

#include "machine/liveness.hpp"
#include "mrcudapy/lease.hpp"
#include "placement/lease_protocol.hpp"
#include "placement/memory_use.hpp"
#include "placement/queue.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// What a holder and a waiter both tell.
template <class Job>
void fill(Job& job, const LockFolder& folder, Mark mark, int pid, const LeaseNote* note) {
    if (const auto facts = proven_owner(folder, mark, pid)) {
        job.user = process_owner(pid);
        job.command = facts->command;
        job.command_line = command_line_of(pid);
    }
    if (note == nullptr) return;
    if (!note->label.empty()) job.label = note->label;
    job.since = note->since;
    job.count = note->count;
    job.request = note->request;
}

MemoryUse use_now(const Gpu& gpu) {
    require_live(gpu, "find who uses");
    const LockFolder folder;
    return memory_use(gpu, &folder);
}

}  // namespace

std::vector<LeaseHolder> lease_holders(const Gpu& gpu) {
    require_live(gpu, "find who holds");
    const LockFolder folder(LockFolder::Listing::whole);
    std::vector<LeaseHolder> holders;
    for (const Mark hold : holds_on(folder, gpu.uuid)) {
        LeaseHolder& holder = holders.emplace_back(LeaseHolder{pid_of(hold), share_of(hold)});
        if (!holder.pid) continue;
        const auto note = read_note(folder, hold);
        fill(holder, folder, hold, *holder.pid, note ? &*note : nullptr);
    }
    std::ranges::sort(holders, {}, &LeaseHolder::pid);
    return holders;
}

std::vector<GpuProcess> unleased_processes(const Gpu& gpu) { return use_now(gpu).strangers; }

std::uint64_t unleased_memory(const Gpu& gpu) { return use_now(gpu).unleased; }

std::vector<LeaseWaiter> lease_waiters(const Machine& machine) {
    if (!machine.live)
        throw SnapshotError("a snapshot has no queue. Use scan() for this machine's");
    require_answer(machine);
    const LockFolder folder(LockFolder::Listing::whole);
    const Line line(folder, nullptr);
    std::vector<LeaseWaiter> waiters;
    for (const Mark ticket : line.tickets()) {
        const auto pid = line.pid_of(ticket);
        const auto note = read_note(folder, ticket);
        if (!pid || !note) continue;  // It has just left.
        LeaseWaiter& waiter = waiters.emplace_back(LeaseWaiter{*pid, note->share});
        fill(waiter, folder, ticket, *pid, &*note);
        waiter.stopped = !line.waiter(ticket);
        for (const Gpu& gpu : machine.gpus) {
            if (!waiter.stopped && line.claims(ticket, gpu.uuid)) waiter.uuids.push_back(gpu.uuid);
        }
    }
    return waiters;
}

std::vector<LeaseWaiter> lease_waiters() { return lease_waiters(scan()); }

}  // namespace mrcudapy
