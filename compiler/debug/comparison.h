// How far tensors are from what they should be.
#pragma once

#include <optional>

#include "compiler/files/tensor_file.h"

namespace ingot::debug {

struct Comparison {
  std::string name;
  /// The largest difference, as a share of the largest finite expected value, where markers such as a mask's
  /// -1e9 count only for themselves. Infinite where dtypes, sizes, infinities or NaNs differ.
  double error = 0;
  double tolerance = 0;

  bool passes() const { return error <= tolerance; }
};

/// One for each of `expected`. `tolerance` replaces the usual one for floats.
std::vector<Comparison> compare(const NamedTensors& actual, const NamedTensors& expected,
                                std::optional<double> tolerance = {});
bool allPass(const std::vector<Comparison>& comparisons);

/// The root mean square of the difference, as a share of that of `expected`. The sizes must be equal.
double relativeNoise(const Tensor& actual, const Tensor& expected);
int64_t countNans(const Tensor& tensor);
/// The elements in row-major order.
std::vector<double> valuesOf(const Tensor& tensor);

/// Contiguous, and in memory of its own.
Tensor copyOf(const Tensor& tensor);
NamedTensors copyOf(const NamedTensors& tensors);

}  // namespace ingot::debug
