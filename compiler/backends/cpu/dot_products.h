// The dot-product instructions of each processor, and the code for one of them.
#pragma once

#include "compiler/backends/cpu/builder.h"
#include "ir/loop/target.h"

namespace ingot::cpu {

/// Those that a processor with these features has for vectors of this width.
std::vector<loop::DotProduct> dotProductsOf(std::span<const std::string> features, int lanes);

/// Multiplies the words of two formats with the best instruction that the target has for them.
class WordMultiplier {
 public:
  /// For f32.
  WordMultiplier() = default;
  WordMultiplier(const loop::Target& target, const loop::Format& left, const loop::Format& right);

  const loop::DotProduct& instruction() const { return instruction_; }
  Element accumulator() const { return isFloat(instruction_.accumulator) ? Element::F32 : Element::I32; }
  Value multiplyAdd(Value left, Value right, Value sum) const;

 private:
  loop::Format left_;
  loop::Format right_;
  loop::DotProduct instruction_;
};

}  // namespace ingot::cpu
