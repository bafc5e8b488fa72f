// The pairs of formats that contractions multiply, each with the quantizer of its weights.
#pragma once

#include "passes/loop/weights/quantize.h"

namespace ingot::loop {

struct MicroKernel {
  /// What the user asks for to get it.
  Quantization quantization;
  Format activations;
  Format weights;
  /// Null for floats.
  Levels (*quantize)(const Tensor& matrix, const Format& format, const InputPlan& plan);
};

/// The row that `target` runs fastest, among those with or without groups. Rows that could be chosen here
/// hold the same levels, so results do not depend on the target. Nothing for floats that gain nothing over
/// f32.
std::optional<MicroKernel> chooseMicroKernel(Quantization quantization, bool inGroups, const Target& target,
                                             int spareBits = 0);

}  // namespace ingot::loop
