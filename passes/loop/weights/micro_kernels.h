// The pairs of formats that contractions multiply, each with the packer of its weights.
#pragma once

#include "passes/loop/options.h"
#include "passes/loop/weights/panels.h"

namespace ingot::loop {

struct MicroKernel {
  /// What the user asks for to get it.
  Quantization quantization;
  Format activations;
  Format weights;
  Quantizer quantize;
};

/// Of the rows that fit a weight with these depths, the one that `target` runs fastest. Null if none does.
const MicroKernel* chooseMicroKernel(const Shape& depths, const Options& options);

}  // namespace ingot::loop
