// Linked into an example, so that it runs unchanged on a simulated machine.

#include <mrcudapy/testing.hpp>

[[gnu::constructor]] static void choose_machine() {
    mrcudapy::testing::use_machine("v100_cube_mesh");
}
