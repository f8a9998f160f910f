#pragma once

/// Marks a name that the shared library exports.
#define MRCUDAPY_API __attribute__((visibility("default")))
