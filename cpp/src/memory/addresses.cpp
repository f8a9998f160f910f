#include "memory/addresses.hpp"

#include <array>

#include "driver/cuda_error.hpp"
#include "driver/runtime.hpp"
#include "mrcudapy/errors.hpp"

namespace mrcudapy::detail {

namespace {

struct AddressFacts {
    /// 0 if CUDA does not know it.
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = 0;
    unsigned long long allocation = 0;
};

AddressFacts facts_of(const void* address) {
    AddressFacts facts;
    std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_BUFFER_ID};
    std::array<void*, 4> answers{&facts.type, &facts.managed, &facts.ordinal, &facts.allocation};
    check(runtime().driver.pointer_attributes(asked.size(), asked.data(), answers.data(),
                                              reinterpret_cast<CUdeviceptr>(address)),
          [] { return "find out where an array is"; });
    return facts;
}

}  // namespace

std::optional<Device> home_of(const ForeignArray& array) {
    if (array.data == nullptr) {
        if (array.nbytes == 0) return std::nullopt;
        throw TypeError("an array has no memory: it was freed, or it only wraps other arrays");
    }
    const AddressFacts facts = facts_of(array.data);
    if (facts.type == 0) throw TypeError("an array's address is not memory that CUDA knows");
    if (facts.type != CU_MEMORYTYPE_DEVICE || facts.managed != 0) return std::nullopt;
    return Device(facts.ordinal);
}

bool is_pinned(const void* start, std::size_t nbytes) {
    const AddressFacts first = facts_of(start);
    if (first.type != CU_MEMORYTYPE_HOST) return false;
    const AddressFacts last = facts_of(static_cast<const std::byte*>(start) + nbytes - 1);
    return last.type == CU_MEMORYTYPE_HOST && last.allocation == first.allocation;
}

}  // namespace mrcudapy::detail
