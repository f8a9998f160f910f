#include "mrcudapy/rank.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "machine/liveness.hpp"
#include "os/cpu.hpp"
#include "placement/allowed_gpus.hpp"
#include "placement/lease_protocol.hpp"
#include "survey/machine_builder.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

struct Launcher {
    const char* rank;
    /// How many ranks it started on this machine.
    const char* size;
};

/// Slurm is last, because the others are run inside its jobs, and inherit its variable.
constexpr auto launchers = std::to_array<Launcher>({
    {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_LOCALID", nullptr},
});

struct Rank {
    std::uint64_t number = 0;
    /// The least number of ranks that there are on this machine.
    std::uint64_t among = 1;
    /// Such as "LOCAL_RANK=3, LOCAL_WORLD_SIZE=4".
    std::string source;
};

std::optional<std::uint64_t> number_in(const char* variable) {
    if (variable == nullptr) return std::nullopt;
    return parse_unsigned(trim(environment_variable(variable).value_or("")));
}

Rank rank_from_environment() {
    std::vector<std::string> tried;
    for (const Launcher& launcher : launchers) {
        tried.emplace_back(launcher.rank);
        const auto text = environment_variable(launcher.rank);
        if (!text) continue;
        const auto number = number_in(launcher.rank);
        if (!number || *number > INT32_MAX)
            throw std::invalid_argument(
                cat(launcher.rank, " must be a rank, counted from 0, not ", in_quotes(*text)));
        Rank rank{*number, *number + 1, cat(launcher.rank, "=", *number)};
        if (const auto size = number_in(launcher.size)) {
            rank.among = std::max(rank.among, *size);
            rank.source += cat(", ", launcher.size, "=", *size);
        }
        return rank;
    }
    throw std::invalid_argument(cat("there is no local rank: none of ", join(tried),
                                    " is set. Use torchrun, mpirun or srun, or give the rank"));
}

/// Whether the launcher had this same mask, so that every rank has it. The launcher is the nearest
/// ancestor that is no part of this rank.
bool launcher_has(const std::string& mask) {
    std::string own_rank;
    for (const Launcher& launcher : launchers) {
        const auto value = environment_variable(launcher.rank);
        if (value && own_rank.empty()) own_rank = cat(launcher.rank, "=", *value);
    }
    for (auto process = process_facts("self"); process; process = process_facts(process->parent)) {
        const std::vector<std::string> variables = first_environment_of(process->parent);
        if (own_rank.empty() || std::ranges::count(variables, own_rank) == 0)
            return std::ranges::count(variables, "CUDA_VISIBLE_DEVICES=" + mask) != 0;
    }
    return false;
}

/// Whether the one GPU that is left was chosen for this rank, and not for all of them.
bool narrowed_for(const Rank& rank, const Machine& machine) {
    const auto& mask = machine.evidence.visible_devices;
    if (!mask || mask->find(',') != std::string::npos || launcher_has(*mask)) return false;
    const auto present = std::ssize(machine.gpus) + std::ssize(machine.failed) -
                         std::ranges::count_if(machine.gpus, split_by_mig);
    // Slurm may hide the other GPUs from the driver too. Its rank is ours if it started us.
    const bool by_slurm = number_in("SLURM_LOCALID") == rank.number &&
                          (rank.number > 0 || number_in("SLURM_STEP_NUM_TASKS") > 1U);
    return present > 1 || by_slurm || environment_variable(lease_variable);
}

}  // namespace

Gpu bind_rank(std::optional<int> local_rank, const Machine& machine) {
    if (local_rank.value_or(0) < 0)
        throw std::invalid_argument(cat("local_rank must be 0 or more, not ", *local_rank));
    const auto given = static_cast<std::uint64_t>(local_rank.value_or(0));
    const Rank rank =
        local_rank ? Rank{given, given + 1, cat("local_rank=", given)} : rank_from_environment();
    const std::vector<Gpu> gpus = allowed_gpus(machine);
    const bool narrowed = gpus.size() == 1 && narrowed_for(rank, machine);
    if (!narrowed && rank.among > gpus.size()) {
        const auto& mask = machine.evidence.visible_devices;
        const std::string under = mask ? " under CUDA_VISIBLE_DEVICES=" + in_quotes(*mask) : "";
        throw std::invalid_argument(
            gpus.empty()
                ? cat("there is no GPU for ", rank.source, under, ". `mrcudapy doctor` says why")
                : cat("there are more ranks than GPUs: ", rank.source, ", and ",
                      counted(gpus.size(), "GPU"), " can be used", under));
    }
    const Gpu& gpu = gpus[narrowed ? 0 : rank.number];
    require_live(gpu, "bind to");
    if (gpu.cpu_affinity) CpuSet::narrow_all_threads(*gpu.cpu_affinity);
    return gpu;
}

Gpu bind_rank(std::optional<int> local_rank) { return bind_rank(local_rank, scan()); }

}  // namespace mrcudapy
