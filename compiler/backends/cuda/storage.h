// Hands out a function's shared memory, and what its blocks need to add up a sum together.
#pragma once

#include <set>

#include "compiler/backends/cuda/writer.h"
#include "ir/loop/expr.h"

namespace ingot::cuda {

/// What every GPU from sm_80 on gives a block, less the few static arrays.
inline constexpr int64_t kMostSharedBytes = int64_t{96} * 1024;

/// A C++ type and its size.
struct Element {
  Element(std::string name, int64_t bytes) : name(std::move(name)), bytes(bytes) {}
  explicit Element(DType dtype) : Element(std::string(storedTypeName(dtype)), byteSize(dtype)) {}
  /// The prelude's `Row`.
  static Element row(DType dtype, int64_t length);

  std::string name;
  int64_t bytes;
};

/// Each function declares a pointer and returns its name.
class Storage {
 public:
  explicit Storage(Writer& writer) : writer_(writer) {}

  std::string shared(std::string_view prefix, const Element& element, int64_t count);
  /// Puts a buffer in shared memory. Each of `copies` teams gets its own, and `team` is the thread's.
  void makeLocal(loop::BufferId buffer, DType dtype, int64_t count, int64_t copies = 1,
                 const std::string& team = "0");
  bool isLocal(loop::BufferId buffer) const { return locals_.contains(buffer); }
  /// Later arrays overlay those that were taken since `mark`.
  int64_t mark() const { return taken_; }
  void release(int64_t mark) { taken_ = mark; }

  /// Global memory that lasts for the launch.
  std::string workspace(std::string_view prefix, const Element& element, int64_t count);
  /// For `arrivesLast`.
  std::string counters(int64_t count);

  int64_t sharedBytes() const { return sharedBytes_; }
  int64_t workspaceBytes() const { return workspaceBytes_; }

 private:
  int64_t takeShared(int64_t bytes);

  Writer& writer_;
  std::set<loop::BufferId> locals_;
  int64_t taken_ = 0;
  int64_t sharedBytes_ = 0;
  int64_t workspaceBytes_ = 0;
  int64_t counters_ = 0;
};

}  // namespace ingot::cuda
