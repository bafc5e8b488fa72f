// Comparisons, logic, bits, and choosing between values.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor compare(ScalarOp op, const Tensor& a, const Tensor& b) {
  return pointwise(op, {a, b}, resultType({a, b}));
}

Tensor bitwise(ScalarOp op, const Tensors& operands) {
  const DType type = resultType(operands);
  if (isFloat(type)) fail("bitwise operators need integers or booleans but got {}", torchName(type));
  return pointwise(op, operands, type);
}

Tensor larger(const Tensor& a, const Tensor& b) { return limited(a, b, {}, resultType({a, b})); }
Tensor smaller(const Tensor& a, const Tensor& b) { return limited(a, {}, b, resultType({a, b})); }

Tensor choose(const Tensor& condition, const Tensor& a, const Tensor& b) {
  if (!isUnsigned(condition.dtype()))
    fail("the condition must be bool but is {}", torchName(condition.dtype()));
  return pointwise(ScalarOp::Where, {convert(condition, DType::Bool), a, b}, resultType({a, b}));
}

Tensor maskedFill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  if (mask.dtype() != DType::Bool) fail("the mask must be bool but is {}", torchName(mask.dtype()));
  requireRank(value, 0, "the value");
  if (value.isNumber()) requireFits(value.number(), self.dtype());
  return inFormat(pointwise(ScalarOp::Where, {mask, value, self}, self.dtype()));
}

Tensor clampBetween(const Tensor& self, const Tensor& low, const Tensor& high) {
  if (!low.defined() && !high.defined()) fail("at least one of min and max must be given");
  return limited(self, low, high, resultType({self, low, high}));
}

Tensor equalsInfinity(const Tensor& x, double infinity) {
  return isFloat(x.dtype()) ? eq(x, infinity) : ne(x, x);
}

Tensor isClose(const Tensor& a, const Tensor& b, double relative, double absolute, bool equalNan) {
  requireSameType(a, "the input", b, "the other tensor");
  const DType type = floatType(a.dtype());
  const Tensor error = abs(convert(a, type) - convert(b, type));
  const Tensor close =
      eq(a, b) | (lt(error, kInfinity) & le(error, absolute + abs(relative * convert(b, type))));
  return equalNan ? close | (isNan(a) & isNan(b)) : close;
}

void addComparisons(OperatorTable& table) {
  for (const ScalarOp op : {ScalarOp::Eq, ScalarOp::Ne, ScalarOp::Lt, ScalarOp::Le}) {
    addBinaryOverloads(table, name(op), [op](const Tensor& a, const Tensor& b) { return compare(op, a, b); });
  }
  addBinaryOverloads(table, "gt",
                     [](const Tensor& a, const Tensor& b) { return compare(ScalarOp::Lt, b, a); });
  addBinaryOverloads(table, "ge",
                     [](const Tensor& a, const Tensor& b) { return compare(ScalarOp::Le, b, a); });
  addUnary(table, "isnan", [](const Tensor& x) { return ne(x, x); });
  addUnary(table, "isinf",
           [](const Tensor& x) { return equalsInfinity(isFloat(x.dtype()) ? abs(x) : x, kInfinity); });
  addUnary(table, "isposinf", [](const Tensor& x) { return equalsInfinity(x, kInfinity); });
  addUnary(table, "isneginf", [](const Tensor& x) { return equalsInfinity(x, -kInfinity); });
  addUnary(table, "isfinite",
           [](const Tensor& x) { return isFloat(x.dtype()) ? lt(abs(x), kInfinity) : eq(x, x); });
  addUnary(table, "signbit", [](const Tensor& x) { return lt(isFloat(x.dtype()) ? copysign(1, x) : x, 0); });
  table.add(
      "aten::isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> "
      "Tensor",
      isClose);
}

/// Adds `bitwise_NAME` and the Python operator `__SYMBOL__`, which exports keep.
void addBitwise(OperatorTable& table, ScalarOp op, std::string_view name, std::string_view symbol,
                std::string_view scalarOverload) {
  const auto body = [op](const Tensor& a, const Tensor& b) { return bitwise(op, {a, b}); };
  addBinary(table, fmt::format("bitwise_{}.Tensor", name), body).inPlace();
  addBinary(table, fmt::format("bitwise_{}.{}", name, scalarOverload), body, "Scalar").inPlace();
  for (const std::string_view other : {"Tensor", "Scalar"}) {
    addBinary(table, fmt::format("__{}__.{}", symbol, other), body, other)
        .inPlace(fmt::format("aten.__i{}__.{}", symbol, other));
  }
}

void addLogic(OperatorTable& table) {
  for (const ScalarOp op : {ScalarOp::And, ScalarOp::Or, ScalarOp::Xor}) {
    addBitwise(table, op, name(op), name(op), "Scalar");
    addBinary(table, fmt::format("logical_{}", name(op)),
              [op](const Tensor& a, const Tensor& b) { return pointwise(op, {a, b}, DType::Bool); })
        .inPlace()
        .out();
  }
  addBitwise(table, ScalarOp::Shl, "left_shift", "lshift", "Tensor_Scalar");
  addBitwise(table, ScalarOp::Shr, "right_shift", "rshift", "Tensor_Scalar");
  addUnary(table, "bitwise_not", [](const Tensor& x) { return bitwise(ScalarOp::Not, {x}); }).inPlace().out();
  addUnary(table, "logical_not", [](const Tensor& x) { return pointwise(ScalarOp::Not, {x}, DType::Bool); })
      .inPlace()
      .out();
}

void addChoices(OperatorTable& table) {
  table.add("aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor", choose);
  table.add("aten::where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor", choose);
  table.add("aten::where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor", choose);
  table.add("aten::where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor", choose);
  table.add("aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor", maskedFill)
      .inPlace();
  table.add("aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor", maskedFill)
      .inPlace();
  addBinary(table, "maximum", larger).out();
  addBinary(table, "minimum", smaller).out();
  addBinary(table, "max.other", larger);
  addBinary(table, "min.other", smaller);
  addBinary(table, "fmax", [](const Tensor& a, const Tensor& b) { return where(ge(a, b) | isNan(b), a, b); });
  addBinary(table, "fmin", [](const Tensor& a, const Tensor& b) { return where(le(a, b) | isNan(b), a, b); });
  table.add("aten::heaviside(Tensor self, Tensor values) -> Tensor",
            [](const Tensor& x, const Tensor& atZero) {
              return where(eq(x, 0), atZero, convert(gt(x, 0), x.dtype()));
            });
  table.add("aten::clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor", clampBetween)
      .inPlace()
      .out();
  table.add("aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor", clampBetween)
      .inPlace();
  table.add("aten::clamp_min(Tensor self, Scalar min) -> Tensor", larger).inPlace();
  table.add("aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor", larger).inPlace();
  table.add("aten::clamp_max(Tensor self, Scalar max) -> Tensor", smaller).inPlace();
  table.add("aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor", smaller).inPlace();
}

}  // namespace

void addLogicOperators(OperatorTable& table) {
  addComparisons(table);
  addLogic(table);
  addChoices(table);
}

}  // namespace ingot::ops
