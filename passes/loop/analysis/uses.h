// Which nests read and write each buffer.
#pragma once

#include <set>
#include <vector>

#include "ir/loop/program.h"

namespace ingot::loop {

/// Keeps a program's nests and an index of their accesses in step. A removed nest stays in its place, without
/// stores, until `finish`.
class Uses {
 public:
  explicit Uses(Program& program);

  /// Positions in Program::nests.
  const std::set<size_t>& readers(BufferId buffer) const { return readers_[buffer]; }
  const std::set<size_t>& writers(BufferId buffer) const { return writers_[buffer]; }
  bool isInternal(BufferId buffer) const;

  /// Whether a nest between the two positions writes the buffer.
  bool isWrittenBetween(BufferId buffer, size_t first, size_t last) const;

  void replace(size_t position, Nest nest);
  void remove(size_t position) { replace(position, {}); }
  /// Drops removed nests, and stores that nothing reads.
  void finish();

 private:
  void record(size_t position, bool present);

  Program& program_;
  std::vector<std::set<size_t>> readers_;
  std::vector<std::set<size_t>> writers_;
};

/// Those of `loads` that access the buffer.
std::vector<Expr> ofBuffer(std::vector<Expr> loads, BufferId buffer);

/// For each buffer, the positions of the kernels that access it.
std::vector<std::set<size_t>> findUsers(const Program& program);

}  // namespace ingot::loop
