#pragma once

#include <random>
#include <vector>

#include "probe/kernels/trial.hpp"

// Random operands for each kernel of kernels/, with the answers that the CPU gives.

namespace mrcudapy::detail {

using Random = std::mt19937;

struct Cases {
    std::vector<Words> operands;
    /// Empty where only NVIDIA knows how the unit rounds. The multiprocessors then vote.
    std::vector<Words> answers;
    /// If set, the answers are floats, right to within this. The vote settles their last bits.
    double tolerance = 0;
};

using MakeCases = Cases (*)(Random& random, unsigned count, unsigned steps);

Cases integer_cases(Random& random, unsigned count, unsigned steps);
Cases fp32_cases(Random& random, unsigned count, unsigned steps);
Cases fp64_cases(Random& random, unsigned count, unsigned steps);
Cases special_cases(Random& random, unsigned count, unsigned steps);
Cases shuffle_cases(Random& random, unsigned count, unsigned steps);
Cases atomics_cases(Random& random, unsigned count, unsigned steps);

}  // namespace mrcudapy::detail
