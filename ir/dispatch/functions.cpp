#include "ir/dispatch/functions.h"

#include "ir/dispatch/operator.h"

namespace ingot {
namespace {

Tensor run(const std::source_location& where, std::string_view target, Args args,
           const Keywords& keywords = {}) {
  return call(target, std::move(args), keywords, where).toTensor();
}

}  // namespace

Tensor operator+(const Operand& a, const Tensor& b) { return run(a.where, "aten.add.Tensor", {a, b}); }
Tensor operator-(const Operand& a, const Tensor& b) { return run(a.where, "aten.sub.Tensor", {a, b}); }
Tensor operator*(const Operand& a, const Tensor& b) { return run(a.where, "aten.mul.Tensor", {a, b}); }
Tensor operator/(const Operand& a, const Tensor& b) { return run(a.where, "aten.div.Tensor", {a, b}); }
Tensor operator%(const Operand& a, const Tensor& b) { return run(a.where, "aten.remainder.Tensor", {a, b}); }
Tensor operator-(const Operand& x) { return run(x.where, "aten.neg.default", {x}); }
Tensor operator&(const Operand& a, const Tensor& b) {
  return run(a.where, "aten.bitwise_and.Tensor", {a, b});
}
Tensor operator|(const Operand& a, const Tensor& b) { return run(a.where, "aten.bitwise_or.Tensor", {a, b}); }
Tensor operator^(const Operand& a, const Tensor& b) {
  return run(a.where, "aten.bitwise_xor.Tensor", {a, b});
}
Tensor operator~(const Operand& x) { return run(x.where, "aten.bitwise_not.default", {x}); }
Tensor floorDivide(const Operand& a, const Tensor& b) {
  return run(a.where, "aten.floor_divide.default", {a, b});
}
Tensor pow(const Operand& base, const Tensor& exponent) {
  return run(base.where, exponent.isNumber() ? "aten.pow.Tensor_Scalar" : "aten.pow.Tensor_Tensor",
             {base, exponent});
}
Tensor maximum(const Operand& a, const Tensor& b) { return run(a.where, "aten.maximum.default", {a, b}); }
Tensor minimum(const Operand& a, const Tensor& b) { return run(a.where, "aten.minimum.default", {a, b}); }
Tensor copysign(const Operand& magnitude, const Tensor& sign) {
  return run(magnitude.where, "aten.copysign.Tensor", {magnitude, sign});
}

Tensor eq(const Operand& a, const Tensor& b) { return run(a.where, "aten.eq.Tensor", {a, b}); }
Tensor ne(const Operand& a, const Tensor& b) { return run(a.where, "aten.ne.Tensor", {a, b}); }
Tensor lt(const Operand& a, const Tensor& b) { return run(a.where, "aten.lt.Tensor", {a, b}); }
Tensor le(const Operand& a, const Tensor& b) { return run(a.where, "aten.le.Tensor", {a, b}); }
Tensor gt(const Operand& a, const Tensor& b) { return run(a.where, "aten.gt.Tensor", {a, b}); }
Tensor ge(const Operand& a, const Tensor& b) { return run(a.where, "aten.ge.Tensor", {a, b}); }
Tensor isNan(const Operand& x) { return run(x.where, "aten.isnan.default", {x}); }
Tensor isInf(const Operand& x) { return run(x.where, "aten.isinf.default", {x}); }
Tensor where(const Operand& condition, const Tensor& a, const Tensor& b) {
  return run(condition.where, "aten.where.self", {condition, a, b});
}
Tensor clamp(const Operand& x, const Tensor& low, const Tensor& high) {
  return run(x.where, "aten.clamp.Tensor", {x, low, high});
}

Tensor abs(const Operand& x) { return run(x.where, "aten.abs.default", {x}); }
Tensor floor(const Operand& x) { return run(x.where, "aten.floor.default", {x}); }
Tensor round(const Operand& x) { return run(x.where, "aten.round.default", {x}); }
Tensor sqrt(const Operand& x) { return run(x.where, "aten.sqrt.default", {x}); }
Tensor rsqrt(const Operand& x) { return run(x.where, "aten.rsqrt.default", {x}); }
Tensor exp(const Operand& x) { return run(x.where, "aten.exp.default", {x}); }
Tensor expm1(const Operand& x) { return run(x.where, "aten.expm1.default", {x}); }
Tensor log(const Operand& x) { return run(x.where, "aten.log.default", {x}); }
Tensor log1p(const Operand& x) { return run(x.where, "aten.log1p.default", {x}); }
Tensor sin(const Operand& x) { return run(x.where, "aten.sin.default", {x}); }
Tensor cos(const Operand& x) { return run(x.where, "aten.cos.default", {x}); }
Tensor tanh(const Operand& x) { return run(x.where, "aten.tanh.default", {x}); }
Tensor erf(const Operand& x) { return run(x.where, "aten.erf.default", {x}); }
Tensor sigmoid(const Operand& x) { return run(x.where, "aten.sigmoid.default", {x}); }
Tensor relu(const Operand& x) { return run(x.where, "aten.relu.default", {x}); }
Tensor silu(const Operand& x) { return run(x.where, "aten.silu.default", {x}); }
Tensor gelu(const Operand& x, bool approximate) {
  return run(x.where, "aten.gelu.default", {x}, {{"approximate", approximate ? "tanh" : "none"}});
}

Tensor sum(const Operand& x, const Dims& dims, bool keepDims) {
  return run(x.where, "aten.sum.dim_IntList", {x, dims, keepDims});
}
Tensor mean(const Operand& x, const Dims& dims, bool keepDims) {
  return run(x.where, "aten.mean.dim", {x, dims, keepDims});
}
Tensor amax(const Operand& x, const Dims& dims, bool keepDims) {
  return run(x.where, "aten.amax.default", {x, dims, keepDims});
}
Tensor amin(const Operand& x, const Dims& dims, bool keepDims) {
  return run(x.where, "aten.amin.default", {x, dims, keepDims});
}
Tensor argmax(const Operand& x, int64_t dim, bool keepDim) {
  return run(x.where, "aten.argmax.default", {x, dim, keepDim});
}
Tensor cumsum(const Operand& x, int64_t dim) { return run(x.where, "aten.cumsum.default", {x, dim}); }
Tensor softmax(const Operand& x, int64_t dim) { return run(x.where, "aten.softmax.int", {x, dim}); }
Tensor logSoftmax(const Operand& x, int64_t dim) { return run(x.where, "aten.log_softmax.int", {x, dim}); }

Tensor matmul(const Operand& a, const Tensor& b) { return run(a.where, "aten.matmul.default", {a, b}); }
Tensor linear(const Operand& input, const Tensor& weight, const Tensor& bias) {
  return run(input.where, "aten.linear.default", {input, weight, bias});
}
Tensor embedding(const Operand& weight, const Tensor& indices) {
  return run(weight.where, "aten.embedding.default", {weight, indices});
}
Tensor layerNorm(const Operand& input, const Shape& normalizedSizes, const Tensor& weight, const Tensor& bias,
                 double epsilon) {
  return run(input.where, "aten.layer_norm.default", {input, normalizedSizes, weight, bias, epsilon});
}
Tensor scaledDotProductAttention(const Operand& query, const Tensor& key, const Tensor& value,
                                 const Tensor& mask, bool causal) {
  return run(query.where, "aten.scaled_dot_product_attention.default",
             {query, key, value, mask, 0.0, causal});
}

Tensor reshape(const Operand& x, const Shape& sizes) {
  return run(x.where, "aten.reshape.default", {x, sizes});
}
Tensor flatten(const Operand& x, int64_t first, int64_t last) {
  return run(x.where, "aten.flatten.using_ints", {x, first, last});
}
Tensor permute(const Operand& x, const Dims& dims) { return run(x.where, "aten.permute.default", {x, dims}); }
Tensor transpose(const Operand& x, int64_t a, int64_t b) {
  return run(x.where, "aten.transpose.int", {x, a, b});
}
Tensor moveDim(const Operand& x, int64_t from, int64_t to) {
  return run(x.where, "aten.movedim.int", {x, from, to});
}
Tensor expand(const Operand& x, const Shape& sizes) {
  return run(x.where, "aten.expand.default", {x, sizes});
}
Tensor unsqueeze(const Operand& x, int64_t dim) { return run(x.where, "aten.unsqueeze.default", {x, dim}); }
Tensor select(const Operand& x, int64_t dim, const Sym& index) {
  return run(x.where, "aten.select.int", {x, dim, index});
}
Tensor narrow(const Operand& x, int64_t dim, const Sym& start, const Sym& length) {
  return run(x.where, "aten.narrow.default", {x, dim, start, length});
}
Tensor diagonal(const Operand& x, int64_t offset, int64_t a, int64_t b) {
  return run(x.where, "aten.diagonal.default", {x, offset, a, b});
}
std::vector<Tensor> chunk(const Operand& x, int64_t count, int64_t dim) {
  return call("aten.chunk.default", {x, count, dim}, {}, x.where).toTensors();
}

Tensor cast(const Operand& x, DType dtype) { return run(x.where, "aten.to.dtype", {x, dtype}); }
Tensor clone(const Operand& x) { return run(x.where, "aten.clone.default", {x}); }
Tensor contiguous(const Operand& x) { return run(x.where, "aten.contiguous.default", {x}); }
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim, const std::source_location& where) {
  return run(where, "aten.cat.default", {tensors, dim});
}
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim, const std::source_location& where) {
  return run(where, "aten.stack.default", {tensors, dim});
}
Tensor flip(const Operand& x, const Dims& dims) { return run(x.where, "aten.flip.default", {x, dims}); }
Tensor indexSelect(const Operand& x, int64_t dim, const Tensor& index) {
  return run(x.where, "aten.index_select.default", {x, dim, index});
}
Tensor gather(const Operand& x, int64_t dim, const Tensor& index) {
  return run(x.where, "aten.gather.default", {x, dim, index});
}
Tensor arange(const Sym& end, const Device& device, const std::source_location& where) {
  return run(where, "aten.arange.default", {end}, {{"device", device}});
}

}  // namespace ingot
