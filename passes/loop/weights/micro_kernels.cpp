#include "passes/loop/weights/micro_kernels.h"

#include <array>

namespace ingot::loop {
namespace {

/// Of equally fast rows, the first is taken. x86 multiplies unsigned by signed bytes, and undoing the offset
/// takes the sums of the signed operand: a weight's are known, and a group of activations has a short one.
constexpr auto kMicroKernels = std::to_array<MicroKernel>({
    {Quantization::None, kBf16Pairs, kBf16Pairs, nullptr},
    {Quantization::Int8, kInt8Quads, kInt8Quads, roundToNearest},
    {Quantization::Int8, kUint8Quads, kInt8Quads, roundToNearest},
    {Quantization::Int8, kInt16Pairs, kInt8Pairs, roundToNearest},
    {Quantization::Int8, kInt8Quads, kInt8Quads.inGroups(kGroupLength), roundToNearest},
    {Quantization::Int8, kInt8Quads, kUint8Quads.inGroups(kGroupLength), roundToNearest},
    {Quantization::Int8, kInt16Pairs, kInt8Pairs.inGroups(kGroupLength), roundToNearest},
    {Quantization::Int4, kInt8Quads, kInt4, searchAndCompensate},
});

}  // namespace

std::optional<MicroKernel> chooseMicroKernel(Quantization quantization, bool inGroups, const Target& target,
                                             int spareBits) {
  const auto costOf = [&](const MicroKernel& row) {
    const DotProduct* matrix = target.matrixProductFor(row.activations, row.weights);
    return (matrix != nullptr ? *matrix : target.dotProductFor(row.activations, row.weights)).cost /
           row.activations.together;
  };
  std::optional<MicroKernel> best;
  for (MicroKernel row : kMicroKernels) {
    row.weights.spareBits = spareBits;
    if (row.quantization != quantization || (row.weights.group != 0) != inGroups) continue;
    if (best ? costOf(row) < costOf(*best) : row.quantize != nullptr || costOf(row) < 1) best = row;
  }
  return best;
}

}  // namespace ingot::loop
