// Linked in only to measure coverage. The helper is killed as soon as its last line is read, so
// its counts are saved before that line is written.

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

extern "C" {
[[gnu::visibility("hidden")]] void __gcov_dump();  // This library's own copy.
ssize_t __real_write(int descriptor, const char* bytes, size_t size);

ssize_t __wrap_write(int descriptor, const char* bytes, size_t size) {
    const std::string_view line(bytes, size);
    if (program_invocation_short_name == std::string_view("mrcudapy-helper") &&
        (line == ".\n" || line.starts_with('!'))) {
        __gcov_dump();
        // The simulator counts the built-in kernels, and has another copy.
        reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "__gcov_dump"))();
    }
    return __real_write(descriptor, bytes, size);
}
}
