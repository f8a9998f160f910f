#pragma once

#include <cstddef>
#include <cstdint>

/// Queues the kernel on a cudaStream_t of the current device.
void queue_blur(const float* values, float* out, std::size_t count, int radius,
                std::uintptr_t stream);
