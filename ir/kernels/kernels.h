// The reference kernels behind the primitives. Each takes checked arguments and fills a `result` that has the
// inferred metadata and at least one element.
#pragma once

#include <optional>
#include <vector>

#include "ir/primitives/primitives.h"

namespace ingot::kernels {

/// `source` broadcasts, and `result` may be empty. Where it overlaps itself, the last element in row-major
/// order wins.
void copy(const Tensor& result, const Tensor& source);
void fill(const Tensor& result, const Scalar& value);
void iota(const Tensor& result);
void reshape(const Tensor& result, const Tensor& self);
void overwrite(const Tensor& result, const Tensor& self, const Tensor& source, const AffineMap& region);
void pad(const Tensor& result, const Tensor& self, const Shape& before, const Scalar& value);
void concat(const Tensor& result, const std::vector<Tensor>& tensors, int64_t dim);

void map(const Tensor& result, ScalarOp op, const std::vector<Tensor>& operands, DType dtype);

void reduce(const Tensor& result, const Tensor& self, Combiner combiner, const Dims& dims);
void scan(const Tensor& result, const Tensor& self, Combiner combiner, int64_t dim);
void sort(const Tensor& result, const Tensor& self, int64_t dim, bool descending);

void gather(const Tensor& result, const Tensor& self, const std::vector<Tensor>& indices, bool wrap);
void scatter(const Tensor& result, const Tensor& self, const std::vector<Tensor>& indices,
             const Tensor& source, std::optional<Combiner> combiner, bool wrap);

void matmul(const Tensor& result, const Tensor& left, const Tensor& right);
void convolution(const Tensor& result, const Tensor& input, const Tensor& weight, const Dims& stride,
                 const Dims& dilation);

/// The arguments of prim::attention that turn products into weights.
struct Scoring {
  Tensor bias;
  Tensor kept;
  double scale = 1;
  bool causal = false;
  bool safe = true;
};
void attention(const Tensor& result, const Tensor& query, const Tensor& key, const Tensor& value,
               const Scoring& scoring);

}  // namespace ingot::kernels
