// The block of accumulators at the heart of matmul, convolution and attention.
#pragma once

#include "compiler/backends/cpu/dot_products.h"
#include "compiler/backends/cpu/evaluator.h"

namespace ingot::cpu {

struct RegisterUse {
  /// For each of the tile's results.
  int64_t accumulators = 1;
  /// Beside those and the second operand.
  int64_t spare = 1;
};

struct TileShape {
  int64_t rows = 1;
  int64_t vectors = 1;

  /// The most rows that fit in registers beside this many vectors.
  static TileShape tallest(const Target& target, int64_t vectors, RegisterUse use = {});
  /// Roughly the cycles for each step of the depth.
  double cycles() const;
  /// The same for a column of tiles that share `totalRows` evenly.
  double cycles(int64_t totalRows) const;
};

struct RegisterTile {
  TileShape shape;
  /// The extents of the loops that are summed over, outermost first.
  Shape depth;
  /// A scalar for each row, and a vector for each column of vectors.
  std::function<Value(int64_t row, const Shape& step)> left;
  std::function<Value(int64_t vector, const Shape& step)> right;
  /// Optional; emits more for each step, such as prefetches.
  std::function<void(const Shape& step)> alongside;
  WordMultiplier multiplier;
  /// The right operand repeats itself in this many steps, which are therefore unrolled together.
  int64_t period = 1;
  /// If it is set, the first loop counts groups. Each sums from `groupStart`, if there is one, and is scaled
  /// and added to f32 totals.
  std::function<Value(int64_t row, int64_t vector, const Shape& step)> groupScale;
  std::function<Value(int64_t row, const Shape& step)> groupStart;
};

/// The sums of the products, row by row. They start from zero, so that a caller who adds them to earlier sums
/// keeps each chain of additions short, and with it the rounding error.
Values accumulate(Evaluator& evaluator, const RegisterTile& tile);

/// Makes one value for each accumulator.
Values forEachAccumulator(TileShape shape, const std::function<Value(int64_t row, int64_t vector)>& make);

}  // namespace ingot::cpu
