// The Tensor API. Each function dispatches the ATen operator of the same meaning, so it follows PyTorch's
// rules under every dispatch key. Any other operator is reached through `call`.
#pragma once

#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace ingot {

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
/// True division, so integers give floats.
Tensor operator/(const Tensor& a, const Tensor& b);
/// As in Python, the result has the sign of `b`.
Tensor operator%(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& x);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);
Tensor floorDivide(const Tensor& a, const Tensor& b);
Tensor pow(const Tensor& base, const Tensor& exponent);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);
Tensor copysign(const Tensor& magnitude, const Tensor& sign);

Tensor eq(const Tensor& a, const Tensor& b);
Tensor ne(const Tensor& a, const Tensor& b);
Tensor lt(const Tensor& a, const Tensor& b);
Tensor le(const Tensor& a, const Tensor& b);
Tensor gt(const Tensor& a, const Tensor& b);
Tensor ge(const Tensor& a, const Tensor& b);
Tensor isNan(const Tensor& x);
Tensor isInf(const Tensor& x);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high);

Tensor abs(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor round(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x, bool approximate = false);

/// No `dims` means all of them.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepDims = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepDims = false);
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepDims = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepDims = false);
Tensor argmax(const Tensor& x, int64_t dim, bool keepDim = false);
Tensor cumsum(const Tensor& x, int64_t dim);
Tensor softmax(const Tensor& x, int64_t dim);
Tensor logSoftmax(const Tensor& x, int64_t dim);

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
Tensor embedding(const Tensor& weight, const Tensor& indices);
Tensor layerNorm(const Tensor& input, const Shape& normalizedSizes, const Tensor& weight = {},
                 const Tensor& bias = {}, double epsilon = 1e-5);
Tensor scaledDotProductAttention(const Tensor& query, const Tensor& key, const Tensor& value,
                                 const Tensor& mask = {}, bool causal = false);

Tensor reshape(const Tensor& x, const Shape& sizes);
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);
Tensor permute(const Tensor& x, const Dims& dims);
Tensor transpose(const Tensor& x, int64_t a, int64_t b);
Tensor moveDim(const Tensor& x, int64_t from, int64_t to);
Tensor expand(const Tensor& x, const Shape& sizes);
Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor select(const Tensor& x, int64_t dim, const Sym& index);
Tensor narrow(const Tensor& x, int64_t dim, const Sym& start, const Sym& length);
Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t a = 0, int64_t b = 1);
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t dim = 0);

/// `x` itself if it has the dtype already.
Tensor cast(const Tensor& x, DType dtype);
Tensor clone(const Tensor& x);
Tensor contiguous(const Tensor& x);
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor flip(const Tensor& x, const Dims& dims);
Tensor indexSelect(const Tensor& x, int64_t dim, const Tensor& index);
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// The i64 values below `end`.
Tensor arange(const Sym& end, const Device& device = {});

}  // namespace ingot
