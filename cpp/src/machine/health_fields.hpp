#pragma once

#include "base/fields.hpp"
#include "mrcudapy/health.hpp"
#include "mrcudapy/nic.hpp"
#include "mrcudapy/self_test.hpp"
#include "topology/peer_fields.hpp"

namespace mrcudapy::detail {

MRCUDAPY_API const Type& describe(Of<Unchecked>);
MRCUDAPY_API const Type& describe(Of<Xid>);
MRCUDAPY_API const Type& describe(Of<GpuHealth>);
MRCUDAPY_API const Type& describe(Of<Quarantine>);
MRCUDAPY_API const Type& describe(Of<Nic>);
MRCUDAPY_API const Type& describe(Of<Mismatch>);
MRCUDAPY_API const Type& describe(Of<HeldBack>);
MRCUDAPY_API const Type& describe(Of<UnitResult>);
MRCUDAPY_API const Type& describe(Of<SelfTest>);

}  // namespace mrcudapy::detail
