// Activation functions and softmax.
#include <numbers>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// `body` sees f32 or f64.
template <typename Body>
Tensor activate(const Tensor& self, const Body& body) {
  requireFloat(self);
  return convert(body(widen(self)), self.dtype());
}

OperatorTable::Entry addActivation(OperatorTable& table, std::string_view name,
                                   Tensor (*body)(const Tensor&)) {
  return addUnary(table, name, [body](const Tensor& self) { return activate(self, body); });
}

Tensor hardTanh(const Tensor& self, const Tensor& low, const Tensor& high) {
  return limited(self, low, high, self.dtype());
}

Tensor gaussianUnit(const Tensor& self, const std::string& approximate) {
  if (approximate != "none" && approximate != "tanh")
    fail("approximate must be 'none' or 'tanh' but is '{}'", approximate);
  return activate(self, [&](const Tensor& x) {
    if (approximate == "none") return (x * 0.5) * (1 + erf(x * (std::numbers::sqrt2 / 2)));
    constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return (x * 0.5) * (1 + tanh(kSqrtTwoOverPi * (x + (0.044715 * (x * x * x)))));
  });
}

Tensor exponentialUnit(const Tensor& self, const Tensor& alpha, const Tensor& scale,
                       const Tensor& inputScale) {
  return activate(self, [&](const Tensor& x) {
    return where(gt(x, 0), x * scale, expm1(x * inputScale) * alpha * scale);
  });
}

Tensor leakyRelu(const Tensor& self, const Tensor& slope) {
  return activate(self, [&](const Tensor& x) { return where(gt(x, 0), x, x * slope); });
}

Tensor parametricRelu(const Tensor& self, const Tensor& weight) {
  if (weight.numel() == 1) return leakyRelu(self, reshaped(weight, {}));
  requireMinRank(self, 2);
  requireSizes(weight, {self.size(1)}, "the weight");
  return leakyRelu(self, along(weight, 1, self.rank()));
}

Tensor softPlus(const Tensor& self, const Tensor& beta, const Tensor& threshold) {
  return activate(
      self, [&](const Tensor& x) { return where(gt(x * beta, threshold), x, log1p(exp(x * beta)) / beta); });
}

Tensor gatedUnit(const Tensor& self, int64_t dim) {
  requireMinRank(self, 1);
  const Sym half = floorDiv(self.size(dim), 2);
  require(isEqual(2 * half, self.size(dim)), "dimension {} of sizes {} must be even", dim,
          toString(self.sizes()));
  return activate(
      self, [&](const Tensor& x) { return narrow(x, dim, 0, half) * sigmoid(narrow(x, dim, half, half)); });
}

enum class Softmax : uint8_t { Plain, Log, ZeroIfMasked };

Tensor softmaxOf(Softmax kind, const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  const Tensor input = convert(self, dtype.value_or(self.dtype()));
  const Dims dims = reducedDims(Dims{dim}, input.rank());
  if (input.numel() == 0) return fresh(input, MemoryFormat::Contiguous);
  return inFormat(activate(input, [&](const Tensor& x) {
    const Tensor largest = amax(x, dims, true);
    const Tensor shifted = x - largest;
    const Tensor weights = exp(shifted);
    const Tensor total = sum(weights, dims, true);
    if (kind == Softmax::Log) return shifted - log(total);
    const Tensor result = weights * (1 / total);
    return kind == Softmax::Plain ? result : where(eq(largest, -kInfinity), 0, result);
  }));
}

template <Softmax kKind>
Tensor softmaxAs(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return softmaxOf(kKind, self, dim, dtype);
}

template <Softmax kKind>
Tensor softmaxWidening(const Tensor& self, int64_t dim, bool halfToFloat) {
  return softmaxOf(kKind, self, dim, halfToFloat ? DType::F32 : self.dtype());
}

void addRectifiers(OperatorTable& table) {
  addUnary(table, "relu", [](const Tensor& x) {
    return pointwise(ScalarOp::Max, {x, 0}, x.dtype());
  }).inPlace();
  addUnary(table, "relu6", [](const Tensor& x) { return hardTanh(x, 0, 6); }).inPlace();
  table.add("aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor", hardTanh).inPlace();
  table.add("aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor", leakyRelu).inPlace();
  table.add("aten::prelu(Tensor self, Tensor weight) -> Tensor", parametricRelu);
  table.add("aten::_prelu_kernel(Tensor self, Tensor weight) -> Tensor", leakyRelu);
  table
      .add("aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor",
           [](const Tensor& x, const Tensor& threshold, const Tensor& value) {
             // Unlike `le`, this rounds the threshold for integers and not for half types.
             const Tensor isBelow = pointwise(ScalarOp::Le, {x, threshold}, mathType(x.dtype()));
             return pointwise(ScalarOp::Where, {isBelow, value, x}, x.dtype());
           })
      .inPlace();
  table.add("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
            [](const Tensor& x, const Tensor& limit) { return where(le(abs(x), limit), 0, x); });
  table.add("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
            [](const Tensor& self, double limit) {
              return activate(self, [&](const Tensor& x) { return x - widen(clamp(self, -limit, limit)); });
            });
  addActivation(table, "hardsigmoid", [](const Tensor& x) {
    return clamp(x + 3, 0, 6) * (1.0 / 6);
  }).inPlace();
  addActivation(table, "hardswish", [](const Tensor& x) {
    return x * clamp(x + 3, 0, 6) * (1.0 / 6);
  }).inPlace();
}

void addSmoothActivations(OperatorTable& table) {
  table.add("aten::gelu(Tensor self, *, str approximate='none') -> Tensor", gaussianUnit).inPlace();
  addActivation(table, "silu", [](const Tensor& x) { return x / (1 + exp(-x)); }).inPlace();
  addActivation(table, "mish", [](const Tensor& x) { return x * tanh(log1p(exp(x))); }).inPlace();
  addActivation(table, "log_sigmoid", [](const Tensor& x) { return minimum(x, 0) - log1p(exp(-abs(x))); });
  table
      .add("aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor",
           exponentialUnit)
      .inPlace();
  table
      .add("aten::celu(Tensor self, Scalar alpha=1.0) -> Tensor",
           [](const Tensor& self, const Tensor& alpha) {
             return activate(self,
                             [&](const Tensor& x) { return where(gt(x, 0), x, expm1(x / alpha) * alpha); });
           })
      .inPlace();
  addUnary(table, "selu", [](const Tensor& x) {
    return exponentialUnit(x, 1.6732632423543772, 1.0507009873554805, 1);
  }).inPlace();
  table.add("aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor", softPlus);
  table.add("aten::glu(Tensor self, int dim=-1) -> Tensor", gatedUnit);
}

}  // namespace

void addActivationOperators(OperatorTable& table) {
  addRectifiers(table);
  addSmoothActivations(table);
  table.add("aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
            softmaxAs<Softmax::Plain>);
  table.add("aten::log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
            softmaxAs<Softmax::Log>);
  table.add("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
            softmaxAs<Softmax::ZeroIfMasked>);
  table.add("aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
            softmaxWidening<Softmax::Plain>);
  table.add("aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
            softmaxWidening<Softmax::Log>);
}

}  // namespace ingot::ops
