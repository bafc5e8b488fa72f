#include "passes/loop/weights/micro_kernels.h"

#include <array>

#include "passes/loop/weights/quantize.h"

namespace ingot::loop {
namespace {

/// Of equally fast rows, the first is taken.
constexpr auto kMicroKernels = std::to_array<MicroKernel>({
    {Quantization::Int4, {}, kInt4, roundToNearest},
    {Quantization::Int8, {}, kInt8, roundToNearest},
    {Quantization::Int8, kInt16Pairs, kInt8Pairs, roundToNearest},
});

/// Deeper sums would leave the activations fewer than 11 bits, if they are not to overflow.
constexpr int64_t kDeepestIntegerSum = 16384;

bool fits(const MicroKernel& row, const Shape& depths) {
  if (row.weights.together == 1) return true;
  return depths.size() == 1 && exactDiv(depths[0], std::max(row.weights.together, row.weights.group)) &&
         (isFloat(row.activations.element) || depths[0].value() <= kDeepestIntegerSum);
}

}  // namespace

const MicroKernel* chooseMicroKernel(const Shape& depths, const Options& options) {
  const auto costOf = [&](const MicroKernel& row) {
    return options.target.dotProductFor(row.activations, row.weights).cost / row.activations.together;
  };
  // A weight that does not fit fewer bits gets more.
  for (const Quantization wanted :
       {options.quantization, std::min(options.quantization, Quantization::Int8)}) {
    const MicroKernel* best = nullptr;
    for (const MicroKernel& row : kMicroKernels) {
      if (row.quantization == wanted && fits(row, depths) && (best == nullptr || costOf(row) < costOf(*best)))
        best = &row;
    }
    if (best != nullptr) return best;
  }
  return nullptr;
}

}  // namespace ingot::loop
