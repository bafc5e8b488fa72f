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
                                             const Preferences& preferences);

  /// The f32 weight at a column and a depth, which may be indirect indices of `operands`.
  Expr element(const Shape& indices, const std::vector<Expr>& operands) const;
  /// Makes this the second operand of a contraction without batch axes, and adds any nests that must run
  /// before it to the program.
  void feed(Program& program, Nest& nest) const;

 private:
  Expr level(const Shape& indices, const std::vector<Expr>& operands) const;
  Expr scale(const Shape& indices, const std::vector<Expr>& operands) const;

  void feedPairs(Program& program, Nest& nest) const;

  enum class Form : uint8_t { Bytes, BytePairs, Nibbles };
  Form form_ = Form::Bytes;
  int64_t depth_ = 0;
  BufferId levels_ = 0;
  BufferId scales_ = 0;
};

}  // namespace ingot::loop
