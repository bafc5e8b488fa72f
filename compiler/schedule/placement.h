// Where each buffer of one program lies when it runs.
#pragma once

#include <map>
#include <span>

#include "compiler/schedule/stored_tensors.h"
#include "passes/loop/passes.h"

namespace ingot {

class Placement {
 public:
  Placement(const loop::Program& program, StoredTensors& stored);

  /// A weight is stored only when its place is asked for.
  const artifact::BufferRef& of(loop::BufferId id);
  const Sym& arenaBytes() const { return plan_.arenaBytes; }

 private:
  artifact::BufferRef place(loop::BufferId id);

  const loop::Program* program_;
  StoredTensors* stored_;
  loop::MemoryPlan plan_;
  std::map<loop::BufferId, artifact::BufferRef> places_;
};

}  // namespace ingot
