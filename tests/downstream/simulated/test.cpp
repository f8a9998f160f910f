#include <iostream>
#include <mrcudapy/mrcudapy.hpp>
#include <mrcudapy/testing.hpp>

std::size_t usable_gpus();

int main() {
    mrcudapy::testing::use_machine("hgx_h100", {.lost = {7}});
    std::cout << usable_gpus() << (mrcudapy::capture().simulated ? " simulated\n" : " real\n");
}
