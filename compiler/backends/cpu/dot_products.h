// The dot-product instructions of each processor, and the code for one of them.
#pragma once

#include "compiler/backends/cpu/builder.h"
#include "ir/loop/target.h"

namespace ingot::cpu {

/// Gives `target` those that the processor `name` has for its width of vectors.
void addDotProducts(loop::Target& target, std::string_view name,
                    const std::function<bool(std::string_view feature)>& has);

/// Rounds f32 to bf16 bits with the instruction that comes with the target's bf16 dot product, if there is
/// one.
std::optional<Value> roundWithDotProductUnit(Value value, const loop::Target& target);

/// Multiplies the words of two formats with the best instruction that the target has for them.
class WordMultiplier {
 public:
  /// For f32.
  WordMultiplier() = default;
  WordMultiplier(const loop::Target& target, const loop::Format& left, const loop::Format& right);

  const loop::DotProduct& instruction() const { return instruction_; }
  Element accumulator() const { return isFloat(instruction_.accumulator) ? Element::F32 : Element::I32; }
  /// A word is multiplied in this many parts.
  int parts() const;
  /// One part of the words, as the instruction takes it.
  Value prepareLeft(Value words, int part) const { return prepare(words, left_, part); }
  Value prepareRight(Value words, int part) const { return prepare(words, right_, part); }
  Value multiplyAdd(Value left, Value right, Value sum) const;

 private:
  Value prepare(Value words, const loop::Format& format, int part) const;

  loop::Format left_;
  loop::Format right_;
  loop::DotProduct instruction_;
};

}  // namespace ingot::cpu
