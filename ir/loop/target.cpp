#include "ir/loop/target.h"

namespace ingot::loop {
namespace {

bool fits(const Format& format, DType element) {
  if (isFloat(element) || isFloat(format.element)) return element == format.element;
  return element == format.element || (!isUnsigned(element) && format.bits < 8 * byteSize(element));
}

bool takes(const DotProduct& instruction, const Format& left, const Format& right) {
  return fits(left, instruction.left) && fits(right, instruction.right) &&
         (instruction.pairsIntrinsic.empty() || left.bits < 8 || right.spareBits > 0);
}

}  // namespace

DotProduct Target::dotProductFor(const Format& left, const Format& right) const {
  if (left.together == 1) return {.name = "fma"};
  // Taking words apart costs something, and an integer product and its addition are two instructions.
  constexpr double kUnpacking = 1.25;
  const bool isReal = isFloat(left.element);
  DotProduct best{"expanded",
                  left.element,
                  right.element,
                  left.together,
                  isReal ? DType::F32 : DType::I32,
                  left.together * (isReal ? kUnpacking : 2.0)};
  for (DotProduct instruction : dotProducts) {
    if (instruction.depth > left.together) continue;
    if (instruction.depth < left.together) instruction.cost *= 2 * kUnpacking;
    const Format& first = right;
    const Format& second = left;
    instruction.isSwapped = !takes(instruction, left, right);
    if ((!instruction.isSwapped || takes(instruction, first, second)) && instruction.cost < best.cost)
      best = instruction;
  }
  return best;
}

const DotProduct* Target::matrixProductFor(const Format& left, const Format& right) const {
  // Sums would have to leave the unit after each group to be scaled.
  if (right.group != 0) return nullptr;
  for (const DotProduct& instruction : matrixProducts) {
    if (instruction.left == left.element && instruction.right == right.element &&
        instruction.depth == left.together && instruction.depth == right.together)
      return &instruction;
  }
  return nullptr;
}

}  // namespace ingot::loop
