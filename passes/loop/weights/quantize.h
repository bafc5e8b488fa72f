// Rounding weights to integer formats. Each function takes a contiguous f32 matrix, [columns, depth].
#pragma once

#include <optional>

#include "passes/loop/weights/calibration.h"

namespace ingot::loop {

struct Levels {
  /// i8, [columns, depth], without the format's zero.
  Tensor levels;
  /// [columns, groups]. Those of groups are bf16 where Ingot chose them.
  Tensor scales;
};

/// The largest magnitude in each group gets the highest level.
Levels roundToNearest(const Tensor& matrix, const Format& format, const InputPlan& plan);

/// Searches for each group's scale with the least error. Given the activations' Gram matrix, it weights
/// errors by it, and lets later weights make up for the rounding of earlier ones, as GPTQ does.
Levels searchAndCompensate(const Tensor& matrix, const Format& format, const InputPlan& plan);

/// The integers and scales that a weight is exactly the product of, as one is that was quantized before.
std::optional<Levels> recoverLevels(const Tensor& matrix, const Format& format);

/// Whether no value is an infinity or NaN.
bool isFinite(const Tensor& matrix);

/// Neighbouring pixels are alike, so this rounds a few levels the other way, until the errors in each
/// channel's window cancel. The format has no groups.
void balanceWindows(const Tensor& matrix, const Format& format, size_t channels, const Levels& rounded);

}  // namespace ingot::loop
