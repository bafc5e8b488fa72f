#include "ir/primitives/primitive_rules.h"

#include <algorithm>

#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

TensorMeta metaOf(const Arg& arg) { return arg.toTensor().meta(); }

TensorMeta contiguousLike(const TensorMeta& source, Shape sizes) {
  return TensorMeta::contiguous(source.dtype, std::move(sizes), source.device);
}

/// Keeps the strides wherever a new storage can have them.
TensorMeta freshLike(const TensorMeta& source) {
  const auto isBackward = [](const Sym& stride) { return provenLess(stride, 0); };
  TensorMeta meta = contiguousLike(source, source.sizes);
  if (!mayOverlapItself(source) && std::ranges::none_of(source.strides, isBackward))
    meta.strides = source.strides;
  return meta;
}

void checkComputable(DType dtype) {
  if (!isComputable(dtype)) fail("computing with {} is not supported", torchName(dtype));
}

void checkSameDType(DType a, DType b) {
  if (a != b) fail("the dtypes must be equal, but are {} and {}", torchName(a), torchName(b));
}

void checkNonNegative(const Shape& values, std::string_view what) {
  for (const Sym& value : values) {
    if (provenLessEqual(0, value)) continue;
    prim::check(isLessEqual(0, value),
                fmt::format("{} must not be negative, but are {}", what, toString(values)));
  }
}

void checkCount(size_t count, const TensorMeta& meta, std::string_view what) {
  if (count != meta.sizes.size())
    fail("expected {} {} for {}, but got {}", meta.rank(), what, meta.str(), count);
}

int64_t checkedDim(int64_t dim, const TensorMeta& meta) {
  if (dim < 0 || dim >= meta.rank()) fail("{} has no dimension {}", meta.str(), dim);
  return dim;
}

void checkInBounds(const AffineMap& map, const Shape& source) {
  checkNonNegative(map.sizes, "sizes");
  for (size_t dim = 0; dim < source.size(); ++dim) {
    Sym low = map.offsets[dim];
    Sym high = low;
    for (size_t r = 0; r < map.sizes.size(); ++r) {
      const Sym& step = map.steps[r * source.size() + dim];
      low += (map.sizes[r] - 1) * min(step, 0);
      high += (map.sizes[r] - 1) * max(step, 0);
    }
    const Sym inside = min(isLessEqual(0, low), isLess(high, source[dim]));
    if (inside == 1) continue;
    prim::check(max(inside, isEqual(product(map.sizes), 0)),
                fmt::format("a view reaches from index {} to {} in dimension {} of the sizes {}", low.str(),
                            high.str(), dim, toString(source)));
  }
}

TensorMeta inferFactory(DType dtype, const Shape& sizes, const Arg& device) {
  checkComputable(dtype);
  checkNonNegative(sizes, "sizes");
  return TensorMeta::contiguous(dtype, sizes, device.toDevice());
}

bool accepts(ScalarOp op, DType dtype) {
  using enum ScalarOp;
  if ((op >= Floor && op <= Lgamma) || (op >= Pow && op <= CopySign) || op == Fma) return isFloat(dtype);
  if (op == Not || (op >= And && op <= Shr)) return !isFloat(dtype);
  return true;
}

void checkBitcast(const Tensor& operand, DType to) {
  const DType from = operand.dtype();
  if (operand.isNumber() || from == DType::Bool || to == DType::Bool || byteSize(from) != byteSize(to))
    fail("bitcast cannot make {} of {}", torchName(to), operand.isNumber() ? "a number" : torchName(from));
}

TensorMeta inferMap(ScalarOp op, const std::vector<Tensor>& operands, DType dtype) {
  if (std::ssize(operands) != arity(op)) {
    fail("{} takes {} operands, but got {}", name(op), arity(op), operands.size());
  }
  checkComputable(dtype);
  if (!accepts(op, dtype)) fail("{} is not defined for {}", name(op), torchName(dtype));
  if (op == ScalarOp::Bitcast) checkBitcast(operands[0], dtype);
  TensorMeta result{.dtype = isComparison(op) ? DType::Bool : dtype};
  std::vector<TensorMeta> metas;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].isNumber()) continue;
    const TensorMeta& meta = metas.emplace_back(operands[i].meta());
    checkComputable(meta.dtype);
    if (op != ScalarOp::Cast && op != ScalarOp::Bitcast)
      checkSameDType(meta.dtype, op == ScalarOp::Where && i == 0 ? DType::Bool : dtype);
    // A CPU tensor without dimensions may join tensors on any device.
    if (result.device.type == "cpu") result.device = meta.device;
    result.sizes = broadcastShapes(result.sizes, meta.sizes);
  }
  result.strides = pointwiseStrides(result.sizes, metas);
  return result;
}

TensorMeta inferReduce(const TensorMeta& self, Combiner combiner, const Dims& dims) {
  checkComputable(self.dtype);
  if (std::ranges::adjacent_find(dims, std::greater_equal()) != dims.end()) {
    fail("the reduced dimensions must ascend, but are {}", toString(Shape(dims.begin(), dims.end())));
  }
  Shape sizes = self.sizes;
  for (const int64_t dim : dims) {
    Sym& size = sizes[checkedDim(dim, self)];
    if (combiner >= Combiner::Max) {
      prim::check(isLess(0, size),
                  fmt::format("{} needs at least one element in dimension {}", name(combiner), dim));
    }
    size = 1;
  }
  return TensorMeta::contiguous(combiner >= Combiner::ArgMax ? DType::I64 : self.dtype, sizes, self.device);
}

void checkCombinesValues(const Arg& combiner) {
  if (toCombiner(combiner) >= Combiner::ArgMax) fail("{} can only be used to reduce", combiner.toString());
}

TensorMeta inferAlongDim(const TensorMeta& self, const Arg& dim, DType dtype) {
  checkComputable(self.dtype);
  checkedDim(dim.toInt(), self);
  return TensorMeta::contiguous(dtype, self.sizes, self.device);
}

TensorMeta inferCopy(const TensorMeta& self, const Shape& strides) {
  checkCount(strides.size(), self, "strides");
  checkNonNegative(strides, "strides");
  TensorMeta result{.dtype = self.dtype, .sizes = self.sizes, .strides = strides, .device = self.device};
  if (mayOverlapItself(result)) fail("the elements of a new {} would overlap", result.str());
  return result;
}

TensorMeta inferWrite(const TensorMeta& self, const TensorMeta& source) {
  checkSameDType(self.dtype, source.dtype);
  checkSameSizes(self.sizes, source.sizes, "the sizes of the destination and the source");
  return self;
}

PrimitiveResult inferReshape(TensorMeta self, const Shape& sizes) {
  checkNonNegative(sizes, "sizes");
  if (self.numel() != product(sizes)) {
    prim::check(isEqual(self.numel(), product(sizes)),
                fmt::format("the sizes {} cannot be reshaped to {}", toString(self.sizes), toString(sizes)));
  }
  std::optional<Shape> strides = viewStrides(self, sizes);
  if (!strides) return {.meta = contiguousLike(self, sizes)};
  self.sizes = sizes;
  self.strides = std::move(*strides);
  return {.meta = std::move(self), .isView = true};
}

PrimitiveResult inferAffineView(Primitive view, const Args& args) {
  const TensorMeta self = metaOf(args[0]);
  const AffineMap map = affineMapOf(view, self.sizes, args);
  if (view == Primitive::Expand) {
    checkNonNegative(map.sizes, "sizes");
    checkBroadcastsTo(self.sizes, map.sizes);
  } else if (view != Primitive::Permute) {
    checkInBounds(map, self.sizes);
  }
  return {.meta = viewMeta(self, map), .isView = true};
}

TensorMeta inferOverwrite(const Args& args) {
  const TensorMeta self = metaOf(args[0]);
  checkSameDType(self.dtype, metaOf(args[1]).dtype);
  checkInBounds(overwrittenRegion(args), self.sizes);
  return freshLike(self);
}

TensorMeta inferPad(const TensorMeta& self, const Shape& before, const Shape& after) {
  checkComputable(self.dtype);
  Shape sizes = self.sizes;
  for (const Shape* amounts : {&before, &after}) {
    checkCount(amounts->size(), self, "amounts of padding");
    checkNonNegative(*amounts, "amounts of padding");
    for (size_t dim = 0; dim < sizes.size(); ++dim) sizes[dim] += (*amounts)[dim];
  }
  return contiguousLike(self, sizes);
}

TensorMeta inferConcat(const std::vector<Tensor>& tensors, int64_t dim) {
  if (tensors.empty()) fail("there are no tensors to concatenate");
  const TensorMeta& first = tensors.front().meta();
  Shape sizes = first.sizes;
  Sym total = 0;
  for (const Tensor& tensor : tensors) {
    checkSameDType(first.dtype, tensor.dtype());
    checkedDim(dim, tensor.meta());
    sizes[dim] = tensor.sizes()[dim];
    checkSameSizes(sizes, tensor.sizes(), "the sizes outside the concatenated dimension");
    total += sizes[dim];
  }
  sizes[dim] = total;
  return contiguousLike(first, sizes);
}

Shape indexSizes(const TensorMeta& self, const std::vector<Tensor>& indices) {
  checkCount(indices.size(), self, "index tensors");
  Shape sizes;
  for (const Tensor& index : indices) {
    if (index.dtype() != DType::I64) fail("indices must be int64, but are {}", torchName(index.dtype()));
    sizes = broadcastShapes(sizes, index.sizes());
  }
  return sizes;
}

TensorMeta inferScatter(const Args& args) {
  const TensorMeta self = metaOf(args[0]);
  const TensorMeta source = metaOf(args[2]);
  checkSameDType(self.dtype, source.dtype);
  checkBroadcastsTo(indexSizes(self, args[1].toTensors()), source.sizes);
  if (!args[3].isNone()) {
    checkComputable(self.dtype);
    checkCombinesValues(args[3]);
  }
  return freshLike(self);
}

TensorMeta inferMatmul(const TensorMeta& left, const TensorMeta& right, bool widens) {
  checkComputable(left.dtype);
  checkSameDType(left.dtype, right.dtype);
  if (left.rank() < 2 || right.rank() < 2) {
    fail("a matrix product needs two dimensions or more, but the sizes are {} and {}", toString(left.sizes),
         toString(right.sizes));
  }
  checkEqual(left.sizes.back(), right.sizes[right.rank() - 2], "the inner sizes of a matrix product");
  Shape sizes = broadcastShapes({left.sizes.begin(), left.sizes.end() - 2},
                                {right.sizes.begin(), right.sizes.end() - 2});
  sizes.push_back(left.sizes[left.rank() - 2]);
  sizes.push_back(right.sizes.back());
  return TensorMeta::contiguous(widens ? mathType(left.dtype) : left.dtype, sizes, left.device);
}

TensorMeta inferConvolution(const Args& args) {
  const TensorMeta input = metaOf(args[0]);
  const TensorMeta weight = metaOf(args[1]);
  const Dims stride = args[2].toDims();
  const Dims dilation = args[3].toDims();
  const int64_t groups = args[4].toInt();
  checkComputable(input.dtype);
  checkSameDType(input.dtype, weight.dtype);
  if (input.sizes.size() != stride.size() + 2 || weight.rank() != input.rank() ||
      dilation.size() != stride.size()) {
    fail("a convolution with {} strides and {} dilations does not fit the input {} and the weight {}",
         stride.size(), dilation.size(), toString(input.sizes), toString(weight.sizes));
  }
  if (groups < 1) fail("the number of groups must be positive, but is {}", groups);
  checkEqual(input.sizes[1], weight.sizes[1] * groups,
             "the input's channels and those that the weight expects");
  prim::check(isEqual(mod(weight.sizes[0], groups), 0),
              fmt::format("{} output channels do not divide into {} groups", weight.sizes[0].str(), groups));
  Shape sizes = {input.sizes[0], weight.sizes[0]};
  for (size_t dim = 0; dim < stride.size(); ++dim) {
    if (stride[dim] < 1 || dilation[dim] < 1) fail("strides and dilations must be positive");
    const Sym& size = input.sizes[dim + 2];
    const Sym window = (weight.sizes[dim + 2] - 1) * dilation[dim] + 1;
    prim::check(
        min(isLess(0, window), isLessEqual(window, size)),
        fmt::format("a window of {} does not fit the padded input size {}", window.str(), size.str()));
    sizes.push_back(floorDiv(size - window, stride[dim]) + 1);
  }
  return contiguousLike(input, sizes);
}

TensorMeta inferAttention(const Args& args) {
  const TensorMeta query = metaOf(args[0]);
  const TensorMeta key = metaOf(args[1]);
  const TensorMeta value = metaOf(args[2]);
  if (!isFloat(query.dtype)) fail("attention is not defined for {}", torchName(query.dtype));
  for (size_t i = 0; i < (args[3].isNone() ? 3 : 4); ++i) {
    const TensorMeta operand = metaOf(args[i]);
    if (operand.rank() != 4) fail("attention needs four dimensions, but got {}", operand.str());
    checkSameDType(query.dtype, operand.dtype);
  }
  checkEqual(query.sizes[0], key.sizes[0], "the batch sizes of the query and the key");
  checkEqual(query.sizes[3], key.sizes[3], "the last sizes of the query and the key");
  checkSameSizes({key.sizes.begin(), key.sizes.end() - 1}, {value.sizes.begin(), value.sizes.end() - 1},
                 "the leading sizes of the key and the value");
  if (query.sizes[1] != key.sizes[1]) {
    prim::check(key.sizes[1] == 0 ? 0 : isEqual(mod(query.sizes[1], key.sizes[1]), 0),
                fmt::format("{} query heads do not divide among {} key heads", query.sizes[1].str(),
                            key.sizes[1].str()));
  }
  const Shape scores = {query.sizes[0], query.sizes[1], query.sizes[2], key.sizes[2]};
  if (!args[3].isNone()) checkBroadcastsTo(metaOf(args[3]).sizes, scores);
  if (!args[6].isNone()) {
    const TensorMeta kept = metaOf(args[6]);
    if (args[3].isNone() || kept.rank() != 4) fail("`kept` needs a bias and four dimensions");
    checkSameDType(DType::Bool, kept.dtype);
    checkBroadcastsTo(kept.sizes, scores);
  }
  return contiguousLike(query, {query.sizes[0], query.sizes[1], query.sizes[2], value.sizes[3]});
}

TensorMeta likeWithDType(const TensorMeta& source, DType dtype) {
  return {.dtype = dtype,
          .sizes = source.sizes,
          .strides = pointwiseStrides(source.sizes, {&source, 1}),
          .device = source.device};
}

TensorMeta inferComplex(const TensorMeta& real, const TensorMeta& imag) {
  if (real.dtype != DType::F32 && real.dtype != DType::F64)
    fail("complex numbers with {} parts are not supported", torchName(real.dtype));
  checkSameDType(real.dtype, imag.dtype);
  checkSameSizes(real.sizes, imag.sizes, "the sizes of the real and the imaginary part");
  return likeWithDType(real, complexType(real.dtype));
}

TensorMeta inferPart(const TensorMeta& self) {
  if (!isComplex(self.dtype)) fail("expected complex numbers, but got {}", self.str());
  return likeWithDType(self, partType(self.dtype));
}

TensorMeta inferAssertion(const TensorMeta& condition) {
  if (condition.dtype != DType::Bool || condition.rank() != 0)
    fail("the condition must be one bool without dimensions, but is {}", condition.str());
  return contiguousLike(condition, {});
}

TensorMeta inferBinding(const TensorMeta& value) {
  if (value.dtype != DType::I64 || value.rank() != 0)
    fail("a size must be one int64 without dimensions, but is {}", value.str());
  return contiguousLike(value, {});
}

TensorMeta inferHostCall(const Args& args) {
  if (args[0].toString().empty()) fail("the kernel's name is empty");
  Device device;
  for (const Tensor& input : args[1].toTensors()) {
    if (input.defined()) device = input.device();
  }
  const Args& dtypes = args[2].toList();
  const Args& sizes = args[3].toList();
  const int64_t result = args[4].toInt();
  if (dtypes.size() != sizes.size() || result < 0 || result >= std::ssize(sizes))
    fail("there is no result {} among {} dtypes and {} shapes", result, dtypes.size(), sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    checkComputable(dtypes[i].toDType());
    checkNonNegative(sizes[i].toShape(), "the sizes");
  }
  return TensorMeta::contiguous(dtypes[result].toDType(), sizes[result].toShape(), device);
}

TensorMeta inferFresh(Primitive primitive, const Args& args) {
  using enum Primitive;
  switch (primitive) {
    case Full: return inferFactory(args[2].toDType(), args[0].toShape(), args[3]);
    case Iota: return inferFactory(DType::I64, {args[0].toSym()}, args[1]);
    case Map: return inferMap(toScalarOp(args[0]), args[1].toTensors(), args[2].toDType());
    case Reduce: return inferReduce(metaOf(args[0]), toCombiner(args[1]), args[2].toDims());
    case Scan:
      checkCombinesValues(args[1]);
      return inferAlongDim(metaOf(args[0]), args[2], metaOf(args[0]).dtype);
    case Sort: return inferAlongDim(metaOf(args[0]), args[1], DType::I64);
    case Copy: return inferCopy(metaOf(args[0]), args[1].toShape());
    case Overwrite: return inferOverwrite(args);
    case Pad: return inferPad(metaOf(args[0]), args[1].toShape(), args[2].toShape());
    case Concat: return inferConcat(args[0].toTensors(), args[1].toInt());
    case Gather: return contiguousLike(metaOf(args[0]), indexSizes(metaOf(args[0]), args[1].toTensors()));
    case Scatter: return inferScatter(args);
    case Matmul: return inferMatmul(metaOf(args[0]), metaOf(args[1]), args.size() > 2 && args[2].toBool());
    case Convolution: return inferConvolution(args);
    case Attention: return inferAttention(args);
    case Complex: return inferComplex(metaOf(args[0]), metaOf(args[1]));
    case Part: return inferPart(metaOf(args[0]));
    case Assert: return inferAssertion(metaOf(args[0]));
    case BindSize: return inferBinding(metaOf(args[0]));
    case HostCall: return inferHostCall(args);
    default: bug("{} has no fresh result", targetOf(primitive));
  }
}

}  // namespace

PrimitiveResult inferResult(Primitive primitive, const Args& args) {
  if (primitive == Primitive::Write)
    return {.meta = inferWrite(metaOf(args[0]), metaOf(args[1])), .isView = true};
  if (primitive == Primitive::Reshape) return inferReshape(metaOf(args[0]), args[1].toShape());
  if (isAffineView(primitive)) return inferAffineView(primitive, args);
  return {.meta = inferFresh(primitive, args)};
}

}  // namespace ingot
