// What the driver asks of a target.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/driver/driver.h"
#include "compiler/schedule/entry_point.h"

namespace ingot {

class BackEnd {
 public:
  virtual ~BackEnd() = default;

  virtual loop::Preferences preferences() const = 0;
  /// Adds the code of every kernel, and the entry points that run it.
  virtual void generate(const KernelTable& table, std::span<const ScheduledEntry> entries,
                        artifact::Contents& contents) const = 0;
  /// Throws Error for a stage of another target.
  virtual std::string text(std::span<const loop::Signature> kernels, std::span<const std::string> names,
                           EmitStage stage) const = 0;
};

/// Throws Error for options that do not fit the target. `options` must outlive the result.
std::unique_ptr<BackEnd> backEndFor(const CompileOptions& options);

}  // namespace ingot
