// The kernel of the ordering tests. NVRTC compiles it, and the simulator runs it on the host.
// It spins between reading and writing, so that on a real GPU a missing wait loses the race.
extern "C" __global__ void slow_step(int* out, const int* in, int times, int plus,
                                     long long cycles) {
    if (threadIdx.x != 0) return;
    const long long start = clock64();
    while (clock64() - start < cycles / 2) {
    }
    const auto value = static_cast<unsigned>(*static_cast<const volatile int*>(in));
    while (clock64() - start < cycles) {
    }
    *out = static_cast<int>((value * times) + plus);
}
