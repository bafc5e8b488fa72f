#include "ir/loop/target.h"

namespace ingot::loop {

DotProduct Target::dotProductFor(const Format& left, const Format& right) const {
  if (left.together == 1) return {.name = "fma"};
  // An integer product and its addition are two instructions.
  const bool isReal = isFloat(left.element);
  DotProduct best{"expanded",
                  left.element,
                  right.element,
                  left.together,
                  isReal ? DType::F32 : DType::I32,
                  left.together * (isReal ? 1.0 : 2.0)};
  for (const DotProduct& instruction : dotProducts) {
    // Narrower elements are widened to fill a lane.
    const bool takesRight =
        instruction.right == right.element || byteSize(instruction.right) > byteSize(right.element);
    if (instruction.depth == left.together && instruction.left == left.element && takesRight &&
        instruction.cost < best.cost)
      best = instruction;
  }
  return best;
}

}  // namespace ingot::loop
