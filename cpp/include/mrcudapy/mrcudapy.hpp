#pragma once

#include "mrcudapy/attribute.hpp"
#include "mrcudapy/device.hpp"
#include "mrcudapy/device_guard.hpp"
#include "mrcudapy/device_info.hpp"
#include "mrcudapy/device_param.hpp"
#include "mrcudapy/errors.hpp"
#include "mrcudapy/lanes.hpp"
#include "mrcudapy/peer_access.hpp"
#include "mrcudapy/peer_link.hpp"
#include "mrcudapy/peer_matrix.hpp"
#include "mrcudapy/version.hpp"
