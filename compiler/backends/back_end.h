// What the driver asks of a target.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/schedule/entry_point.h"
#include "compiler/schedule/options.h"

namespace ingot {

enum class EmitStage : uint8_t { Loops, Mlir, Llvm, Asm, Cuda, Ptx };

class BackEnd {
 public:
  virtual ~BackEnd() = default;

  virtual loop::Target target() const = 0;
  /// What tuning tries beside the cost model's plan.
  virtual std::vector<loop::PlanHint> candidatePlans() const = 0;
  /// Adds the code of every kernel, and the entry points that run it.
  virtual void generate(const KernelTable& table, std::span<const ScheduledEntry> entries,
                        artifact::Contents& contents) const = 0;
  /// Throws Error for a stage of another target.
  virtual std::string text(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                           EmitStage stage) const = 0;
};

}  // namespace ingot
