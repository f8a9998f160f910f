// A user's library, which knows nothing of the simulator.

#include <mrcudapy/mrcudapy.hpp>

std::size_t usable_gpus() { return mrcudapy::scan().visible().size(); }
