// Mathematical functions of one tensor.
#include <cmath>
#include <numbers>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

using std::numbers::pi;

/// Integers give f32, and `body` sees f32 or f64.
template <typename Body>
Tensor inFloats(const Tensor& self, const Body& body) {
  const DType type = floatType(self.dtype());
  return convert(body(widen(self, type)), type);
}

void addFloatFunction(OperatorTable& table, std::string_view name, Tensor (*body)(const Tensor&)) {
  addUnary(table, name, [body](const Tensor& self) { return inFloats(self, body); }).inPlace().out();
}

/// In f64, so that exact powers of the base give whole numbers.
Tensor logarithm(const Tensor& x, double logOfBase) { return log(convert(x, DType::F64)) / logOfBase; }

Tensor roundWith(ScalarOp op, const Tensor& self) {
  return isFloat(self.dtype()) ? pointwise(op, {self}, self.dtype()) : fresh(self);
}

Tensor negate(const Tensor& self) {
  if (self.dtype() == DType::Bool) fail("cannot negate a bool tensor; use ~ or logical_not");
  return pointwise(ScalarOp::Neg, {self}, resultType({self}));
}

Tensor absolute(const Tensor& self) { return pointwise(ScalarOp::Abs, {self}, resultType({self})); }

Tensor sign(const Tensor& self) {
  if (isUnsigned(self.dtype())) return convert(ne(self, 0), self.dtype());
  return convert(gt(self, 0), self.dtype()) - convert(lt(self, 0), self.dtype());
}

Tensor roundDecimals(const Tensor& self, int64_t decimals) {
  if (decimals == 0) return roundWith(ScalarOp::Round, self);
  requireFloat(self);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return inFloats(self, [&](const Tensor& x) {
    return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
  });
}

Tensor logit(const Tensor& self, std::optional<double> epsilon) {
  return inFloats(self, [&](Tensor x) {
    if (epsilon && *epsilon >= 0) x = where(lt(x, *epsilon), *epsilon, minimum(x, 1 - *epsilon));
    return log(x / (1 - x));
  });
}

Tensor nanToNum(const Tensor& self, std::optional<double> nan, std::optional<double> positive,
                std::optional<double> negative) {
  if (!isFloat(self.dtype())) return fresh(self);
  const double largest = largestFinite(self.dtype());
  const Tensor belowInfinity = where(eq(self, kInfinity), positive.value_or(largest), self);
  return where(isNan(self), nan.value_or(0),
               where(eq(self, -kInfinity), negative.value_or(-largest), belowInfinity));
}

void addScalarFunctions(OperatorTable& table) {
  using enum ScalarOp;
  for (const ScalarOp op : {Sqrt, Exp,  Expm1, Log,  Log1p, Sin,   Cos,   Tan, Asin, Acos,
                            Atan, Sinh, Cosh,  Tanh, Asinh, Acosh, Atanh, Erf, Erfc, Lgamma}) {
    const auto body = [op](const Tensor& self) {
      return pointwise(op, {self}, floatType(resultType({self})));
    };
    addUnary(table, name(op), body).inPlace().out();
  }
  for (const ScalarOp op : {Floor, Ceil, Trunc, Round}) {
    addUnary(table, name(op), [op](const Tensor& self) { return roundWith(op, self); }).inPlace().out();
  }
}

Tensor angle(const Tensor& x) { return where(isNan(x), x, where(lt(x, 0), pi, fullLike(x, 0))); }

Tensor entropy(const Tensor& x) { return where(lt(x, 0), -kInfinity, where(eq(x, 0), 0, -x * log(x))); }

Tensor normalDistribution(const Tensor& x) { return (1 + erf(x / std::numbers::sqrt2)) / 2; }

Tensor multivariateLogGamma(const Tensor& self, int64_t order) {
  if (order < 1) fail("the order must be at least 1 but is {}", order);
  return inFloats(self, [&](const Tensor& x) {
    const Tensor halves = convert(arange(order, x.device()), x.dtype()) / 2;
    const Tensor terms = pointwise(ScalarOp::Lgamma, {unsqueeze(x, -1) - halves}, x.dtype());
    return sum(terms, {-1}) + (static_cast<double>(order * (order - 1)) * std::log(pi) / 4);
  });
}

}  // namespace

void addUnaryOperators(OperatorTable& table) {
  addScalarFunctions(table);
  addUnary(table, "neg", negate).inPlace().out();
  addUnary(table, "abs", absolute).inPlace().out();
  addUnary(table, "sign", sign).inPlace().out();
  addUnary(table, "sgn", sign).inPlace().out();
  addUnary(table, "square", [](const Tensor& x) { return pow(x, 2); }).inPlace().out();
  addUnary(table, "frac", [](const Tensor& x) { return x - roundWith(ScalarOp::Trunc, x); }).inPlace().out();
  addFloatFunction(table, "reciprocal", [](const Tensor& x) { return 1 / x; });
  addFloatFunction(table, "rsqrt", [](const Tensor& x) { return 1 / sqrt(x); });
  addFloatFunction(table, "sigmoid", [](const Tensor& x) { return 1 / (1 + exp(-x)); });
  addFloatFunction(table, "exp2", [](const Tensor& x) { return pow(2, x); });
  addFloatFunction(table, "log2", [](const Tensor& x) { return logarithm(x, std::numbers::ln2); });
  addFloatFunction(table, "log10", [](const Tensor& x) { return logarithm(x, std::numbers::ln10); });
  addFloatFunction(table, "sinc", [](const Tensor& x) { return where(eq(x, 0), 1, sin(x * pi) / (x * pi)); });
  addFloatFunction(table, "deg2rad", [](const Tensor& x) { return x * (pi / 180); });
  addFloatFunction(table, "rad2deg", [](const Tensor& x) { return x * (180 / pi); });
  table.add("aten::round.decimals(Tensor self, *, int decimals) -> Tensor", roundDecimals).inPlace();
  table.add("aten::logit(Tensor self, float? eps=None) -> Tensor", logit).inPlace();
  table
      .add("aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
           nanToNum)
      .inPlace();
  addUnary(table, "angle", [](const Tensor& x) { return inFloats(x, angle); });
  addUnary(table, "special_entr", [](const Tensor& x) { return inFloats(x, entropy); });
  addUnary(table, "special_ndtr", [](const Tensor& x) { return inFloats(x, normalDistribution); });
  addUnary(table, "conj_physical", [](const Tensor& x) { return x; });
  addUnary(table, "isreal",
           [](const Tensor& x) { return prim::full(x.sizes(), true, DType::Bool, x.device()); });
  table.add("aten::mvlgamma(Tensor self, int p) -> Tensor", multivariateLogGamma).inPlace();
}

}  // namespace ingot::ops
