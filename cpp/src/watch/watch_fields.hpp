#pragma once

#include "mrcudapy/watch_report.hpp"
#include "survey/diagnosis_fields.hpp"

namespace mrcudapy::detail {

MRCUDAPY_API const Type& describe(Of<Blame>);
MRCUDAPY_API const Type& describe(Of<GpuEvent>);
MRCUDAPY_API const Type& describe(Of<WatchedGpu>);
MRCUDAPY_API const Type& describe(Of<WatchReport>);

}  // namespace mrcudapy::detail
