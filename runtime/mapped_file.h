// The bytes of a file, which stay as they were however the file changes.
#pragma once

#include <atomic>
#include <memory>

#include "runtime/memory.h"

namespace ingot::rt {

/// A large file is mapped under a lease, so the kernel holds back any writer until a thread has put a copy in
/// the mapping's place. A small file, or one that cannot be leased, is read. Failures throw Failure, and do
/// not name the file.
class MappedFile {
 public:
  enum class Access : uint8_t { Read, Write };

  /// Takes a regular file, and does not keep `descriptor`. Writing to the bytes never changes the file.
  MappedFile(int descriptor, Access access);
  static std::shared_ptr<MappedFile> open(const char* path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return memory_.bytes(); }

  /// Throws if no copy could be made, because memory ran out or the process was stopped for longer than the
  /// kernel holds back a writer. The bytes are then zeros.
  void requireIntact() const {
    if (isLost_.load(std::memory_order_acquire)) failAsLost();
  }
  /// The same for every file that is open.
  static void requireAllIntact();

 private:
  friend class LeaseKeeper;

  [[noreturn]] static void failAsLost();

  Memory memory_;
  /// -1 once the bytes are the process's own.
  int lease_ = -1;
  std::atomic<bool> isLost_ = false;
};

}  // namespace ingot::rt
