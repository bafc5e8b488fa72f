// The functions of ir/primitives/primitives.h, each of which dispatches its operator.
#include "ir/dispatch/dispatcher.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/support/error.h"

namespace ingot::prim {
namespace {

Tensor apply(Primitive primitive, const Args& args) {
  return dispatch(*OperatorTable::builtin().find(targetOf(primitive)), args).toTensor();
}

}  // namespace

Tensor full(const Shape& sizes, const Scalar& value, DType dtype, const Device& device) {
  return apply(Primitive::Full, {sizes, value, dtype, device});
}

Tensor iota(const Sym& size, const Device& device) { return apply(Primitive::Iota, {size, device}); }

Tensor map(ScalarOp op, const std::vector<Tensor>& operands, DType dtype) {
  return apply(Primitive::Map, {std::string(name(op)), operands, dtype});
}

Tensor reduce(const Tensor& self, Combiner combiner, const Dims& dims) {
  return apply(Primitive::Reduce, {self, std::string(name(combiner)), dims});
}

Tensor scan(const Tensor& self, Combiner combiner, int64_t dim) {
  return apply(Primitive::Scan, {self, std::string(name(combiner)), dim});
}

Tensor sort(const Tensor& self, int64_t dim, bool descending) {
  return apply(Primitive::Sort, {self, dim, descending});
}

Tensor copy(const Tensor& self, const Shape& strides) { return apply(Primitive::Copy, {self, strides}); }

Tensor write(const Tensor& self, const Tensor& source) {
  if (self.defined() && self.storage()) {
    for (const Guard& guard : self.storage()->guardsOnWrite) check(guard.condition, guard.message);
  }
  return apply(Primitive::Write, {self, source});
}

Tensor reshape(const Tensor& self, const Shape& sizes) { return apply(Primitive::Reshape, {self, sizes}); }

Tensor permute(const Tensor& self, const Dims& dims) { return apply(Primitive::Permute, {self, dims}); }

Tensor expand(const Tensor& self, const Shape& sizes) { return apply(Primitive::Expand, {self, sizes}); }

Tensor slice(const Tensor& self, int64_t dim, const Sym& start, const Sym& length, const Sym& step) {
  return apply(Primitive::Slice, {self, dim, start, length, step});
}

Tensor affine(const Tensor& self, const AffineMap& map) {
  return apply(Primitive::Affine, {self, map.sizes, map.offsets, map.steps});
}

Tensor overwrite(const Tensor& self, const Tensor& source, const AffineMap& map) {
  return apply(Primitive::Overwrite, {self, source, map.offsets, map.steps});
}

Tensor pad(const Tensor& self, const Shape& before, const Shape& after, const Scalar& value) {
  return apply(Primitive::Pad, {self, before, after, value});
}

Tensor concat(const std::vector<Tensor>& tensors, int64_t dim) {
  return apply(Primitive::Concat, {tensors, dim});
}

Tensor gather(const Tensor& self, const std::vector<Tensor>& indices, bool wrap) {
  return apply(Primitive::Gather, {self, indices, wrap});
}

Tensor scatter(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& source,
               std::optional<Combiner> combiner, bool wrap) {
  return apply(Primitive::Scatter,
               {self, indices, source, combiner ? Arg(std::string(name(*combiner))) : Arg(), wrap});
}

Tensor matmul(const Tensor& self, const Tensor& other) {
  return apply(Primitive::Matmul, {self, other, false, false});
}

Tensor exactMatmul(const Tensor& self, const Tensor& other) {
  return apply(Primitive::Matmul, {self, other, false, true});
}

Tensor convolution(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& dilation,
                   int64_t groups) {
  return apply(Primitive::Convolution, {input, weight, stride, dilation, groups});
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                 double scale, bool causal, const Tensor& kept, bool safe) {
  return apply(Primitive::Attention, {query, key, value, bias, scale, causal, kept, safe});
}

Tensor complex(const Tensor& real, const Tensor& imag) { return apply(Primitive::Complex, {real, imag}); }

Tensor part(const Tensor& self, bool imaginary) { return apply(Primitive::Part, {self, imaginary}); }

Tensor assertTrue(const Tensor& condition, const std::string& message) {
  return apply(Primitive::Assert, {condition, message});
}

Sym readSize(const Tensor& value, Range range) {
  Tensor number = value.rank() == 0 ? value : reshape(value, {});
  if (number.dtype() != DType::I64) number = map(ScalarOp::Cast, {number}, DType::I64);
  const Tensor readable = handlerOf(number)->readable(number);
  if (readable.hasData()) return *readable.data<int64_t>();
  Sym symbol = Sym::symbol(HandlerScope::newSymbol(), range);
  apply(Primitive::BindSize, {number, symbol});
  return symbol;
}

void check(const Sym& condition, const std::string& message) {
  if (condition == 0) throw Error(message);
  if (!condition.isConstant()) HandlerScope::require({.condition = condition, .message = message});
}

}  // namespace ingot::prim
