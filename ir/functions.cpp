#include "ir/functions.h"

#include "ir/operator.h"

namespace ingot {
namespace {

Tensor dispatch(std::string_view target, Args args) { return call(target, std::move(args)).toTensor(); }

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) { return dispatch("aten.add.Tensor", {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return dispatch("aten.sub.Tensor", {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return dispatch("aten.mul.Tensor", {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return dispatch("aten.div.Tensor", {a, b}); }
Tensor operator%(const Tensor& a, const Tensor& b) { return dispatch("aten.remainder.Tensor", {a, b}); }
Tensor operator-(const Tensor& x) { return dispatch("aten.neg.default", {x}); }
Tensor operator&(const Tensor& a, const Tensor& b) { return dispatch("aten.bitwise_and.Tensor", {a, b}); }
Tensor operator|(const Tensor& a, const Tensor& b) { return dispatch("aten.bitwise_or.Tensor", {a, b}); }
Tensor operator^(const Tensor& a, const Tensor& b) { return dispatch("aten.bitwise_xor.Tensor", {a, b}); }
Tensor operator~(const Tensor& x) { return dispatch("aten.bitwise_not.default", {x}); }
Tensor floorDivide(const Tensor& a, const Tensor& b) { return dispatch("aten.floor_divide.default", {a, b}); }
Tensor pow(const Tensor& base, const Tensor& exponent) {
  return dispatch(exponent.isNumber() ? "aten.pow.Tensor_Scalar" : "aten.pow.Tensor_Tensor",
                  {base, exponent});
}
Tensor maximum(const Tensor& a, const Tensor& b) { return dispatch("aten.maximum.default", {a, b}); }
Tensor minimum(const Tensor& a, const Tensor& b) { return dispatch("aten.minimum.default", {a, b}); }
Tensor copysign(const Tensor& magnitude, const Tensor& sign) {
  return dispatch("aten.copysign.Tensor", {magnitude, sign});
}

Tensor eq(const Tensor& a, const Tensor& b) { return dispatch("aten.eq.Tensor", {a, b}); }
Tensor ne(const Tensor& a, const Tensor& b) { return dispatch("aten.ne.Tensor", {a, b}); }
Tensor lt(const Tensor& a, const Tensor& b) { return dispatch("aten.lt.Tensor", {a, b}); }
Tensor le(const Tensor& a, const Tensor& b) { return dispatch("aten.le.Tensor", {a, b}); }
Tensor gt(const Tensor& a, const Tensor& b) { return dispatch("aten.gt.Tensor", {a, b}); }
Tensor ge(const Tensor& a, const Tensor& b) { return dispatch("aten.ge.Tensor", {a, b}); }
Tensor isNan(const Tensor& x) { return dispatch("aten.isnan.default", {x}); }
Tensor isInf(const Tensor& x) { return dispatch("aten.isinf.default", {x}); }
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return dispatch("aten.where.self", {condition, a, b});
}
Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  return dispatch("aten.clamp.Tensor", {x, low, high});
}

Tensor abs(const Tensor& x) { return dispatch("aten.abs.default", {x}); }
Tensor floor(const Tensor& x) { return dispatch("aten.floor.default", {x}); }
Tensor round(const Tensor& x) { return dispatch("aten.round.default", {x}); }
Tensor sqrt(const Tensor& x) { return dispatch("aten.sqrt.default", {x}); }
Tensor rsqrt(const Tensor& x) { return dispatch("aten.rsqrt.default", {x}); }
Tensor exp(const Tensor& x) { return dispatch("aten.exp.default", {x}); }
Tensor expm1(const Tensor& x) { return dispatch("aten.expm1.default", {x}); }
Tensor log(const Tensor& x) { return dispatch("aten.log.default", {x}); }
Tensor log1p(const Tensor& x) { return dispatch("aten.log1p.default", {x}); }
Tensor sin(const Tensor& x) { return dispatch("aten.sin.default", {x}); }
Tensor cos(const Tensor& x) { return dispatch("aten.cos.default", {x}); }
Tensor tanh(const Tensor& x) { return dispatch("aten.tanh.default", {x}); }
Tensor erf(const Tensor& x) { return dispatch("aten.erf.default", {x}); }
Tensor sigmoid(const Tensor& x) { return dispatch("aten.sigmoid.default", {x}); }
Tensor relu(const Tensor& x) { return dispatch("aten.relu.default", {x}); }
Tensor silu(const Tensor& x) { return dispatch("aten.silu.default", {x}); }
Tensor gelu(const Tensor& x, bool approximate) {
  return call("aten.gelu.default", {x}, {{"approximate", approximate ? "tanh" : "none"}}).toTensor();
}

Tensor sum(const Tensor& x, const Dims& dims, bool keepDims) {
  return dispatch("aten.sum.dim_IntList", {x, dims, keepDims});
}
Tensor mean(const Tensor& x, const Dims& dims, bool keepDims) {
  return dispatch("aten.mean.dim", {x, dims, keepDims});
}
Tensor amax(const Tensor& x, const Dims& dims, bool keepDims) {
  return dispatch("aten.amax.default", {x, dims, keepDims});
}
Tensor amin(const Tensor& x, const Dims& dims, bool keepDims) {
  return dispatch("aten.amin.default", {x, dims, keepDims});
}
Tensor argmax(const Tensor& x, int64_t dim, bool keepDim) {
  return dispatch("aten.argmax.default", {x, dim, keepDim});
}
Tensor cumsum(const Tensor& x, int64_t dim) { return dispatch("aten.cumsum.default", {x, dim}); }
Tensor softmax(const Tensor& x, int64_t dim) { return dispatch("aten.softmax.int", {x, dim}); }
Tensor logSoftmax(const Tensor& x, int64_t dim) { return dispatch("aten.log_softmax.int", {x, dim}); }

Tensor matmul(const Tensor& a, const Tensor& b) { return dispatch("aten.matmul.default", {a, b}); }
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return dispatch("aten.linear.default", {input, weight, bias});
}
Tensor embedding(const Tensor& weight, const Tensor& indices) {
  return dispatch("aten.embedding.default", {weight, indices});
}
Tensor layerNorm(const Tensor& input, const Shape& normalizedSizes, const Tensor& weight, const Tensor& bias,
                 double epsilon) {
  return dispatch("aten.layer_norm.default", {input, normalizedSizes, weight, bias, epsilon});
}
Tensor scaledDotProductAttention(const Tensor& query, const Tensor& key, const Tensor& value,
                                 const Tensor& mask, bool causal) {
  return dispatch("aten.scaled_dot_product_attention.default", {query, key, value, mask, 0.0, causal});
}

Tensor reshape(const Tensor& x, const Shape& sizes) { return dispatch("aten.reshape.default", {x, sizes}); }
Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  return dispatch("aten.flatten.using_ints", {x, first, last});
}
Tensor permute(const Tensor& x, const Dims& dims) { return dispatch("aten.permute.default", {x, dims}); }
Tensor transpose(const Tensor& x, int64_t a, int64_t b) { return dispatch("aten.transpose.int", {x, a, b}); }
Tensor moveDim(const Tensor& x, int64_t from, int64_t to) {
  return dispatch("aten.movedim.int", {x, from, to});
}
Tensor expand(const Tensor& x, const Shape& sizes) { return dispatch("aten.expand.default", {x, sizes}); }
Tensor unsqueeze(const Tensor& x, int64_t dim) { return dispatch("aten.unsqueeze.default", {x, dim}); }
Tensor select(const Tensor& x, int64_t dim, const Sym& index) {
  return dispatch("aten.select.int", {x, dim, index});
}
Tensor narrow(const Tensor& x, int64_t dim, const Sym& start, const Sym& length) {
  return dispatch("aten.narrow.default", {x, dim, start, length});
}
Tensor diagonal(const Tensor& x, int64_t offset, int64_t a, int64_t b) {
  return dispatch("aten.diagonal.default", {x, offset, a, b});
}
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t dim) {
  return call("aten.chunk.default", {x, count, dim}).toTensors();
}

Tensor cast(const Tensor& x, DType dtype) { return dispatch("aten.to.dtype", {x, dtype}); }
Tensor clone(const Tensor& x) { return dispatch("aten.clone.default", {x}); }
Tensor contiguous(const Tensor& x) { return dispatch("aten.contiguous.default", {x}); }
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  return dispatch("aten.cat.default", {tensors, dim});
}
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  return dispatch("aten.stack.default", {tensors, dim});
}
Tensor flip(const Tensor& x, const Dims& dims) { return dispatch("aten.flip.default", {x, dims}); }
Tensor indexSelect(const Tensor& x, int64_t dim, const Tensor& index) {
  return dispatch("aten.index_select.default", {x, dim, index});
}
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  return dispatch("aten.gather.default", {x, dim, index});
}
Tensor arange(const Sym& end, const Device& device) {
  return call("aten.arange.default", {end}, {{"device", device}}).toTensor();
}

}  // namespace ingot
