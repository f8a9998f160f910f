#pragma once

#include <set>
#include <vector>

#include "mrcudapy/device_array.hpp"
#include "mrcudapy/self_test.hpp"
#include "probe/timed_stream.hpp"

namespace mrcudapy::detail {

/// The self-test's three parts. Each adds what it covered and found to the result. Keep the device
/// current throughout.
class SelfTestParts {
public:
    /// Takes the memory to test. Throws OutOfMemoryError if there is none.
    SelfTestParts(const Device& device, SelfTest& result);

    void test_arithmetic();
    void test_memory();
    void test_link();

private:
    struct Words {
        unsigned* data;
        unsigned count;
        unsigned seed;
        unsigned flip = 0;
    };

    void write(const Words& words) const;
    /// False if any is wrong.
    bool check(const Words& words, const char* test);
    void copy(void* to, const void* from);

    SelfTest& result_;
    TimedStream bench_;
    unsigned blocks_;
    std::vector<DeviceArray> chunks_;
    unsigned link_words_ = 0;
    PinnedMemory link_;
    PinnedMemory digests_;
    PinnedMemory where_;
    PinnedMemory wrong_;
    std::set<unsigned> multiprocessors_;
};

}  // namespace mrcudapy::detail
