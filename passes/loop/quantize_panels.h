// Weights in panels, rounded to 8 or 4 bits.
#pragma once

#include <optional>

#include "ir/loop/program.h"
#include "passes/loop/preferences.h"

namespace ingot::loop {

class QuantizedPanels {
 public:
  /// Adds buffers for `panels`, which is [panels, depth..., kPanelWidth]. Nothing if a value is not finite.
  /// Four bits need one depth of whole groups; other weights get eight.
  static std::optional<QuantizedPanels> make(Program& program, const std::string& name, const Tensor& panels,
                                             Quantization wanted);

  /// The f32 weight at a column and a depth, which may be indirect indices of `operands`.
  Expr element(const Shape& indices, const std::vector<Expr>& operands) const;
  /// Makes this the second operand of a contraction without batch axes.
  void feed(Nest& nest) const;

 private:
  Expr level(const Shape& indices, const std::vector<Expr>& operands) const;
  Expr scale(const Shape& indices, const std::vector<Expr>& operands) const;

  BufferId levels_ = 0;
  BufferId scales_ = 0;
  bool hasFourBits_ = false;
};

}  // namespace ingot::loop
