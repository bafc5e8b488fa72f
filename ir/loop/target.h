// What passes and emitters need to know of a machine. The defaults describe a plain CPU.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "ir/loop/encoding.h"

namespace ingot::loop {

/// An instruction that adds `depth` products to each 32-bit lane of an accumulator.
struct DotProduct {
  std::string_view name;
  DType left = DType::F32;
  DType right = DType::F32;
  int depth = 1;
  DType accumulator = DType::F32;
  /// As a multiple of the time of an f32 multiply-add.
  double cost = 1;
  /// LLVM's name for it. Without one, it is spelled out element by element with the same meaning.
  std::string_view intrinsic;
  /// Whether the intrinsic takes the accumulator, rather than giving sums to be added to it.
  bool accumulates = true;
  /// If it is not empty, `intrinsic` gives saturating sums of pairs, and this one adds those up. One
  /// operand must then leave a bit unused.
  std::string_view pairsIntrinsic;
  /// What the processor must have, in LLVM's spelling.
  std::string_view feature;
  /// Set by `dotProductFor` where the instruction's left operand is the contraction's right one.
  bool isSwapped = false;
};

struct Target {
  /// f32 elements in a vector register. Divides kPanelWidth.
  int lanes = 4;
  int vectorRegisters = 16;
  /// The size of one core's second-level cache, or 0 if loops and layouts need not be shaped to fit one.
  int64_t cacheBytes = int64_t{512} * 1024;
  /// The weights that a product's row tiles share before they go on, or 0 for a quarter of that cache.
  int64_t weightBlockBytes = 0;
  /// Whether the hardware converts between f16 and f32.
  bool convertsF16 = false;
  std::vector<DotProduct> dotProducts;
  /// Those of a matrix unit, which takes up to 16 rows of 16 words by as many rows of a panel.
  std::vector<DotProduct> matrixProducts;

  /// Whether tiled kernels read their operands in place, the second one of a contraction in panels. Otherwise
  /// they copy tiles of any layout to a faster memory first.
  bool readsPanels = true;
  /// Whether to trade multiplications for more passes over memory, as Winograd's method does.
  bool savesMultiplications = true;
  /// Whether a long reduction to few values is lowered as two. Otherwise its emitter shares it out.
  bool splitsReductions = true;
  /// Whether starting a kernel takes about as long as a small one runs, so that kernels should be few.
  bool mergesLaunches = false;
  /// The attention that the tiled kernel takes. The rest is lowered as plain reductions, except that a lone
  /// query for each head is tiled across the heads that share keys.
  int64_t fewestTiledQueries = 4;
  int64_t mostTiledFeatures = std::numeric_limits<int64_t>::max();
  /// With fewer rows than `fewRows`, one that is longer than `longRow` is better spread over the machine than
  /// kept in one place.
  int64_t fewRows = 8;
  int64_t longRow = 32768;

  /// The cheapest way to multiply words of these formats: an instruction, one of half the depth run twice, or
  /// else the portable expansion. Its cost is that of a whole word.
  DotProduct dotProductFor(const Format& left, const Format& right) const;
  /// Null if no matrix unit multiplies these words as they are stored.
  const DotProduct* matrixProductFor(const Format& left, const Format& right) const;
};

}  // namespace ingot::loop
