// The Tensor API. Each function dispatches the ATen operator of the same meaning, so it follows PyTorch's
// rules under every dispatch key. Any other operator is reached through `call`.
#pragma once

#include <optional>
#include <vector>

#include "ir/tensor/tensor.h"

namespace ingot {

/// A tensor or a number, with the place where it was passed. The tracer learns a call's source from the first
/// argument because C++ operators cannot have default arguments.
struct Operand : Tensor {
  template <std::convertible_to<Tensor> T>
  Operand(const T& value,  // NOLINT(google-explicit-constructor)
          const std::source_location& where = std::source_location::current())
      : Tensor(value), where(where) {}
  std::source_location where;
};

Tensor operator+(const Operand& a, const Tensor& b);
Tensor operator-(const Operand& a, const Tensor& b);
Tensor operator*(const Operand& a, const Tensor& b);
/// True division, so integers give floats.
Tensor operator/(const Operand& a, const Tensor& b);
/// As in Python, the result has the sign of `b`.
Tensor operator%(const Operand& a, const Tensor& b);
Tensor operator-(const Operand& x);
Tensor operator&(const Operand& a, const Tensor& b);
Tensor operator|(const Operand& a, const Tensor& b);
Tensor operator^(const Operand& a, const Tensor& b);
Tensor operator~(const Operand& x);
Tensor floorDivide(const Operand& a, const Tensor& b);
Tensor pow(const Operand& base, const Tensor& exponent);
Tensor maximum(const Operand& a, const Tensor& b);
Tensor minimum(const Operand& a, const Tensor& b);
Tensor copysign(const Operand& magnitude, const Tensor& sign);

Tensor eq(const Operand& a, const Tensor& b);
Tensor ne(const Operand& a, const Tensor& b);
Tensor lt(const Operand& a, const Tensor& b);
Tensor le(const Operand& a, const Tensor& b);
Tensor gt(const Operand& a, const Tensor& b);
Tensor ge(const Operand& a, const Tensor& b);
Tensor isNan(const Operand& x);
Tensor isInf(const Operand& x);
Tensor where(const Operand& condition, const Tensor& a, const Tensor& b);
Tensor clamp(const Operand& x, const Tensor& low, const Tensor& high);

Tensor abs(const Operand& x);
Tensor floor(const Operand& x);
Tensor round(const Operand& x);
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor expm1(const Operand& x);
Tensor log(const Operand& x);
Tensor log1p(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tanh(const Operand& x);
Tensor erf(const Operand& x);
Tensor sigmoid(const Operand& x);
Tensor relu(const Operand& x);
Tensor silu(const Operand& x);
Tensor gelu(const Operand& x, bool approximate = false);

/// No `dims` means all of them.
Tensor sum(const Operand& x, const Dims& dims = {}, bool keepDims = false);
Tensor mean(const Operand& x, const Dims& dims = {}, bool keepDims = false);
Tensor amax(const Operand& x, const Dims& dims = {}, bool keepDims = false);
Tensor amin(const Operand& x, const Dims& dims = {}, bool keepDims = false);
Tensor argmax(const Operand& x, int64_t dim, bool keepDim = false);
Tensor cumsum(const Operand& x, int64_t dim);
Tensor softmax(const Operand& x, int64_t dim);
Tensor logSoftmax(const Operand& x, int64_t dim);

Tensor matmul(const Operand& a, const Tensor& b);
Tensor linear(const Operand& input, const Tensor& weight, const Tensor& bias = {});
Tensor embedding(const Operand& weight, const Tensor& indices);
Tensor layerNorm(const Operand& input, const Shape& normalizedSizes, const Tensor& weight = {},
                 const Tensor& bias = {}, double epsilon = 1e-5);
Tensor scaledDotProductAttention(const Operand& query, const Tensor& key, const Tensor& value,
                                 const Tensor& mask = {}, bool causal = false);

Tensor reshape(const Operand& x, const Shape& sizes);
Tensor flatten(const Operand& x, int64_t first = 0, int64_t last = -1);
Tensor permute(const Operand& x, const Dims& dims);
Tensor transpose(const Operand& x, int64_t a, int64_t b);
Tensor moveDim(const Operand& x, int64_t from, int64_t to);
Tensor expand(const Operand& x, const Shape& sizes);
Tensor unsqueeze(const Operand& x, int64_t dim);
Tensor select(const Operand& x, int64_t dim, const Sym& index);
Tensor narrow(const Operand& x, int64_t dim, const Sym& start, const Sym& length);
Tensor diagonal(const Operand& x, int64_t offset = 0, int64_t a = 0, int64_t b = 1);
std::vector<Tensor> chunk(const Operand& x, int64_t count, int64_t dim = 0);

/// `x` itself if it has the dtype already.
Tensor cast(const Operand& x, DType dtype);
Tensor clone(const Operand& x);
Tensor contiguous(const Operand& x);
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0,
           const std::source_location& where = std::source_location::current());
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0,
             const std::source_location& where = std::source_location::current());
Tensor flip(const Operand& x, const Dims& dims);
Tensor indexSelect(const Operand& x, int64_t dim, const Tensor& index);
Tensor gather(const Operand& x, int64_t dim, const Tensor& index);
/// The i64 values below `end`.
Tensor arange(const Sym& end, const Device& device = {},
              const std::source_location& where = std::source_location::current());

}  // namespace ingot
