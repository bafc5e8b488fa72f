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

/// Whether a block holds so much more than is needed that the difference is worth giving back.
constexpr bool isOversized(size_t held, size_t needed) {
  return held > 4 * kHugePageBytes && held / 4 > needed;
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
  /// Private, but it follows changes to the file, which MappedFile prevents.
  static Memory mapFile(int descriptor, size_t size, bool isWritable);
  /// A copy that can be run but not written, on a page boundary.
  static Memory executable(std::span<const std::byte> image);

  /// Loses the contents if it has to grow, and then returns true.
  bool reserve(size_t size) {
    if (data_ != nullptr && size <= size_) return false;
    grow(size);
    return true;
  }

  /// Like `reserve`, but also replaces a block that is far too large.
  void fit(size_t size) {
    if (isOversized(size_, size)) *this = Memory();
    reserve(size);
  }

  /// These two replace a mapping's pages in one step, so other threads may go on reading. The first returns
  /// false if memory ran out.
  bool replaceWithCopy();
  void replaceWithZeros();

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
