// Intel's AMX: eight registers that each hold a matrix of up to 16 rows of 16 words.
#pragma once

#include "compiler/backends/cpu/evaluator.h"

namespace ingot::cpu {

/// The rows of a matrix register, and the words in each.
inline constexpr int64_t kMatrixSide = 16;

/// Up to two strips of rows by up to two vectors of columns. Strides are in words.
struct MatrixTile {
  int64_t strips = 2;
  int64_t vectors = 2;
  /// The extents of the loops that are summed over, outermost first. A step takes the configured words.
  Shape depth;
  std::function<Value(int64_t strip, const Shape& step)> left;
  Sym leftStride;
  std::function<Value(int64_t vector, const Shape& step)> right;
  int64_t rightStride = kPanelWidth;
  /// Whether it is too large to stay in the first-level cache, and so should not displace what can.
  bool streamsRight = false;
  /// Where this is 0, only `alongside` runs.
  Sym condition = 1;
  /// Optional; emits more for each step, such as prefetches.
  std::function<void(const Shape& step)> alongside;
  /// Where in scratch memory the sums go. Each strip has room for kMatrixSide rows.
  Sym sums;
  int64_t sumsStride = 0;
};

/// Runs `body` with the unit set up for strips of `rows` rows and steps of `words` words.
void withMatrixUnit(Evaluator& evaluator, const Sym& rows, int64_t words, const std::function<void()>& body);

void multiply(Evaluator& evaluator, const loop::DotProduct& instruction, const MatrixTile& tile);

}  // namespace ingot::cpu
