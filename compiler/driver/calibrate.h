// Runs a model on sample inputs, to see the activations that its weights are multiplied by.
#pragma once

#include "compiler/schedule/options.h"
#include "passes/loop/weights/calibration.h"

namespace ingot {

/// `graph` is from `optimizePrimitives`. Samples run in order, in f32, and state carries over between them.
loop::Calibration calibrate(const Graph& graph, const CompileOptions& options);

}  // namespace ingot
