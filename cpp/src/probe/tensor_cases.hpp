#pragma once

#include "probe/unit_cases.hpp"

// NVIDIA does not say how tensor cores round. So these operands are small whole numbers, times a
// power of two for each row and column, and no sum of them needs rounding.

namespace mrcudapy::detail {

Cases fp16_cases(Random& random, unsigned count, unsigned steps);
Cases volta_cases(Random& random, unsigned count, unsigned steps);
Cases bf16_cases(Random& random, unsigned count, unsigned steps);
Cases tf32_cases(Random& random, unsigned count, unsigned steps);
Cases fp8_cases(Random& random, unsigned count, unsigned steps);
Cases int8_cases(Random& random, unsigned count, unsigned steps);
Cases tensor_fp64_cases(Random& random, unsigned count, unsigned steps);

/// With every bit of the mantissas in use, as real work has. They have no answers.
Cases inexact_fp16_cases(Random& random, unsigned count, unsigned steps);

}  // namespace mrcudapy::detail
