#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "mrcudapy/code_file.hpp"

namespace mrcudapy::detail {

/// A file is cut short, or is not laid out as we know it. The text reads on from the file's name.
class Malformed : public std::invalid_argument {
public:
    using std::invalid_argument::invalid_argument;
};

/// A part of a file, read on demand. Every access is checked against its end, and throws Malformed.
class ByteRange {
public:
    /// `read_at` must outlive this, and the parts taken from it.
    ByteRange(const CodeFile::ReadAt& read_at, std::uint64_t size)
        : read_at_(&read_at), size_(size) {}

    std::uint64_t size() const { return size_; }
    /// `what` names the part in an error, such as "section table".
    ByteRange part(std::uint64_t offset, std::uint64_t size, std::string_view what) const;
    /// Up to `limit` bytes: fewer if the range ends first.
    std::string bytes(std::uint64_t offset, std::uint64_t limit) const;
    /// The text at `offset`, up to its NUL.
    std::string text(std::uint64_t offset) const;

    template <class T>
    T get(std::uint64_t offset, std::string_view what) const {
        T value;
        (*read_at_)(part(offset, sizeof value, what).start_,
                    {reinterpret_cast<char*>(&value), sizeof value});
        return value;
    }

private:
    const CodeFile::ReadAt* read_at_;
    std::uint64_t start_ = 0;
    std::uint64_t size_;
};

}  // namespace mrcudapy::detail
