// Memory from the operating system: mapped files, executable pages and buffers.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace ingot::rt {

inline constexpr size_t kHugePageBytes = size_t{2} << 20U;

constexpr size_t roundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Owns bytes that start on a boundary of at least abi::kAlignment. The factories throw Failure.
class Memory {
 public:
  Memory() = default;
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).swap(*this);
    return *this;
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  /// Uninitialized and never null. Large blocks ask for transparent huge pages.
  static Memory allocate(size_t size);
  /// Read-only. Messages do not name the path.
  static Memory mapFile(const char* path);
  /// A copy that can be run but not written, on a page boundary.
  static Memory executable(std::span<const std::byte> image);

  /// Loses the contents if it has to grow, and then returns true.
  bool reserve(size_t size) {
    if (data_ != nullptr && size <= size_) return false;
    grow(size);
    return true;
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, size_}; }

 private:
  static Memory mapPages(size_t size, int protection);
  void grow(size_t size);
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(mappedBytes_, other.mappedBytes_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  /// Zero for memory from the heap.
  size_t mappedBytes_ = 0;
};

}  // namespace ingot::rt
