// Converting between stored elements and the three types that kernels compute in: float, double and int64_t.
// Narrow integers are computed as int64_t and wrap when they are stored.
#pragma once

#include <cmath>
#include <type_traits>
#include <vector>

#include "ir/support/error.h"
#include "ir/tensor/scalar_op.h"
#include "ir/tensor/tensor.h"

namespace ingot::kernels {

/// `step` is in bytes.
template <typename T>
void load(DType dtype, const std::byte* from, int64_t step, int64_t count, T* to);
/// Converts as ScalarOp::Cast does.
template <typename T>
void store(DType dtype, const T* from, int64_t count, std::byte* to, int64_t step);

/// A dense tensor without dimensions.
Tensor scalarTensor(const Scalar& value, DType dtype);
/// Another view of a dense tensor's storage, with the same first element.
Tensor restrided(const Tensor& tensor, Shape sizes, Shape strides);

/// A dense complex tensor as a view of reals, with the two parts along a new last dimension.
Tensor pairsOf(const Tensor& tensor);

/// The elements in row-major order, after broadcasting to `sizes`. `T` is double or int64_t.
template <typename T>
std::vector<T> readAll(const Tensor& tensor, const Shape& sizes);
template <typename T>
std::vector<T> readAll(const Tensor& tensor) {
  return readAll<T>(tensor, tensor.sizes());
}
template <typename T>
void writeAll(const Tensor& tensor, const std::vector<T>& values);

/// Calls `body` with a zero of the type that accumulates `dtype`.
template <typename Body>
void withAccumulator(DType dtype, Body body) {
  if (isFloat(dtype)) {
    body(0.0);
  } else {
    body(int64_t{0});
  }
}

/// The type in which sums and products of `T` wrap rather than overflow.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <typename T>
T multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <typename T>
T maximum(T a, T b) {
  return std::isnan(a) || a > b ? a : b;
}
template <typename T>
T minimum(T a, T b) {
  return std::isnan(a) || a < b ? a : b;
}

template <typename T>
T combine(Combiner combiner, T a, T b) {
  switch (combiner) {
    case Combiner::Sum: return add(a, b);
    case Combiner::Prod: return multiply(a, b);
    case Combiner::Max: return maximum(a, b);
    case Combiner::Min: return minimum(a, b);
    default: bug("{} does not combine values", name(combiner));
  }
}

}  // namespace ingot::kernels
