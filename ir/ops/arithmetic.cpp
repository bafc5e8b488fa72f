// Arithmetic on two or three tensors.
#include <numbers>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// `body` sees both operands in the math type of `type`.
Tensor compute(DType type, const Tensor& a, const Tensor& b, Tensor (*body)(const Tensor&, const Tensor&)) {
  return convert(body(widen(a, type), widen(b, type)), type);
}

Tensor apply(ScalarOp op, const Tensor& a, const Tensor& b) {
  return pointwise(op, {a, b}, resultType({a, b}));
}

DType floatResultType(const Tensor& a, const Tensor& b) { return floatType(resultType({a, b})); }

Tensor addScaled(ScalarOp op, const Tensor& self, const Tensor& other, const Tensor& alpha) {
  const DType type = resultType({self, other});
  if (alpha.isNumber() && alpha.number().is(1)) return pointwise(op, {self, other}, type);
  if (floatType(type) != type && isFloat(alpha.dtype()))
    fail("alpha must be an integer for {} tensors", torchName(type));
  const Tensor scaled = pointwise(ScalarOp::Mul, {widen(other, type), widen(alpha, type)}, mathType(type));
  return convert(pointwise(op, {widen(self, type), scaled}, mathType(type)), type);
}

Tensor add(const Tensor& self, const Tensor& other, const Tensor& alpha) {
  return addScaled(ScalarOp::Add, self, other, alpha);
}

Tensor subtract(const Tensor& self, const Tensor& other, const Tensor& alpha) {
  if (self.dtype() == DType::Bool || other.dtype() == DType::Bool) {
    fail("cannot subtract with a bool tensor; use ^, ~ or logical_not");
  }
  return addScaled(ScalarOp::Sub, self, other, alpha);
}

Tensor subtractFrom(const Tensor& subtrahend, const Tensor& minuend, const Tensor& alpha) {
  return subtract(minuend, subtrahend, alpha);
}

/// Multiplies or divides. Here alone PyTorch does not round a second operand of one element to a half type,
/// so a sum can be divided by a count that f16 does not hold.
Tensor scale(ScalarOp op, const Tensor& a, const Tensor& b, DType type) {
  // A primitive takes a number in f32 as it is.
  if (b.isNumber() && !a.isNumber()) return prim::map(op, {convert(a, type), b}, type);
  if (!isHalf(type) || b.numel() != 1 || b.dtype() == type) return pointwise(op, {a, b}, type);
  return convert(pointwise(op, {widen(a, type), b}, mathType(type)), type);
}

Tensor multiply(const Tensor& a, const Tensor& b) { return scale(ScalarOp::Mul, a, b, resultType({a, b})); }
Tensor divide(const Tensor& a, const Tensor& b) { return scale(ScalarOp::Div, a, b, floatResultType(a, b)); }
Tensor truncatedRemainder(const Tensor& a, const Tensor& b) { return apply(ScalarOp::Rem, a, b); }

/// Where flooring the quotient differs from truncating it.
Tensor roundsDown(const Tensor& remainder, const Tensor& divisor) {
  return ne(remainder, 0) & ne(lt(remainder, 0), lt(divisor, 0));
}

Tensor flooredRemainder(const Tensor& self, const Tensor& other) {
  return compute(resultType({self, other}), self, other, [](const Tensor& a, const Tensor& b) {
    const Tensor rest = truncatedRemainder(a, b);
    return where(roundsDown(rest, b), rest + b, rest);
  });
}

/// Before it is rounded to a whole number, a quotient by one element stays in f32.
DType quotientType(const Tensor& divisor, DType type) { return divisor.numel() == 1 ? mathType(type) : type; }

Tensor flooredQuotient(const Tensor& self, const Tensor& other) {
  const DType type = resultType({self, other});
  const Tensor b = convert(other, quotientType(other, type));
  const Tensor a = convert(convert(self, type), b.dtype());
  const Tensor rest = truncatedRemainder(a, b);
  const Tensor plain = apply(ScalarOp::Div, a, b);
  if (!isFloat(type)) return where(roundsDown(rest, b), plain - 1, plain);
  // floor(a / b) is wrong when the division rounds up to a whole number, as 1 / 0.1 does.
  const Tensor quotient = ((a - rest) / b) - convert(roundsDown(rest, b), a.dtype());
  const Tensor below = floor(quotient);
  const Tensor whole = where(gt(quotient - below, 0.5), below + 1, below);
  return convert(where(eq(b, 0), plain, where(eq(quotient, 0), copysign(0, plain), whole)), type);
}

Tensor truncatedQuotient(const Tensor& a, const Tensor& b) {
  const DType type = resultType({a, b});
  if (!isFloat(type)) return apply(ScalarOp::Div, a, b);
  const Tensor quotient = pointwise(ScalarOp::Div, {convert(a, type), b}, quotientType(b, type));
  return convert(pointwise(ScalarOp::Trunc, {quotient}, quotient.dtype()), type);
}

Tensor divideRounding(const Tensor& a, const Tensor& b, const std::optional<std::string>& mode) {
  if (!mode) return divide(a, b);
  if (mode == "floor") return flooredQuotient(a, b);
  if (mode != "trunc") fail("rounding_mode must be None, 'trunc' or 'floor' but is '{}'", *mode);
  return truncatedQuotient(a, b);
}

/// `exponent` is at least 1.
Tensor repeatedProduct(Tensor base, int64_t exponent) {
  Tensor result;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = result.defined() ? result * base : base;
    if (exponent > 1) base = base * base;
  }
  return result;
}

/// Squares and multiplies once for each bit of the exponent, so the result wraps as PyTorch's does.
Tensor integerPower(const Tensor& base, const Tensor& exponent) {
  const DType type = base.dtype();
  Tensor result = convert(1, type);
  Tensor square = base;
  for (int64_t bit = 0; bit < 8 * byteSize(type); ++bit) {
    const Tensor isSet = ne(apply(ScalarOp::Shr, exponent, bit) & 1, 0);
    result = result * where(isSet, square, 1);
    square = square * square;
  }
  return where(lt(exponent, 0) & ne(abs(base), 1), 0, result);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  const DType type = resultType({base, exponent});
  if (isFloat(type)) return pointwise(ScalarOp::Pow, {base, exponent}, type);
  if (type == DType::Bool) return convert(base, type) | ~convert(exponent, type);
  return compute(type, base, exponent, integerPower);
}

Tensor powerByNumber(const Tensor& base, const Tensor& given) {
  if (!given.isNumber() || given.number().isSymbolic()) return power(base, given);
  const Scalar& exponent = given.number();
  const DType type = resultType({base, exponent});
  if (exponent.is(0)) return fullLike(convert(base, type), 1);
  if (exponent.is(1)) return fresh(convert(base, type));
  const Tensor x = widen(base, type);
  if (!isFloat(type)) {
    if (exponent.toDouble() < 0)
      fail("integers cannot be raised to the negative power {}", exponent.toDouble());
    return repeatedProduct(x, exponent.toSym().value());
  }
  for (const int small : {1, 2, 3, 4}) {
    if (exponent.is(small)) return convert(repeatedProduct(x, small), type);
    if (small <= 2 && exponent.is(-small)) return convert(1 / repeatedProduct(x, small), type);
  }
  if (exponent.is(0.5)) return convert(sqrt(x), type);
  if (exponent.is(-0.5)) return convert(rsqrt(x), type);
  return power(base, exponent);
}

Tensor interpolate(const Tensor& self, const Tensor& end, const Tensor& weight) {
  requireFloat(self);
  const DType type = resultType({self, end, weight});
  const Tensor a = widen(self, type);
  const Tensor b = widen(end, type);
  const Tensor t = widen(weight, weight.isNumber() ? mathType(type) : type);
  // Starting from the nearer end makes weights 0 and 1 exact.
  const Tensor nearStart = lt(abs(t), 0.5);
  return convert(where(nearStart, a, b) + ((b - a) * where(nearStart, t, t - 1)), type);
}

Tensor addCombined(ScalarOp op, const Tensor& self, const Tensor& a, const Tensor& b, const Tensor& value) {
  const DType type = resultType({self, a, b});
  if (op == ScalarOp::Div && !isFloat(type)) fail("addcdiv does not divide integers");
  return convert(
      widen(self, type) + apply(op, widen(a, type) * convert(value, mathType(type)), widen(b, type)), type);
}

void addFloatFunction(OperatorTable& table, std::string_view name,
                      Tensor (*body)(const Tensor&, const Tensor&)) {
  addBinary(table, name,
            [body](const Tensor& a, const Tensor& b) { return compute(floatResultType(a, b), a, b, body); });
}

/// For logarithms to the base whose natural logarithm is `unit`.
Tensor logAddExp(const Tensor& a, const Tensor& b, double unit) {
  return where(isInf(a) & eq(a, b), a, maximum(a, b) + (log1p(exp(-abs(a - b) * unit)) / unit));
}

Tensor xLogY(const Tensor& self, const Tensor& other) {
  return compute(floatResultType(self, other), self, other,
                 [](const Tensor& x, const Tensor& y) { return where(eq(x, 0) & ~isNan(y), 0, x * log(y)); });
}

Tensor xLogOnePlusY(const Tensor& self, const Tensor& other) {
  return compute(floatResultType(self, other), self, other, [](const Tensor& x, const Tensor& y) {
    return where(eq(x, 0) & ~isNan(y), 0, x * log1p(y));
  });
}

void addFloatFunctions(OperatorTable& table) {
  addBinary(table, "atan2",
            [](const Tensor& a, const Tensor& b) {
              return pointwise(ScalarOp::Atan2, {a, b}, floatResultType(a, b));
            })
      .inPlace()
      .out();
  addBinaryOverloads(table, "copysign", [](const Tensor& a, const Tensor& b) {
    return pointwise(ScalarOp::CopySign, {a, b}, floatResultType(a, b));
  });
  addFloatFunction(table, "hypot", [](const Tensor& a, const Tensor& b) {
    // Scaling by the larger side keeps the squares from overflowing.
    const Tensor larger = maximum(abs(a), abs(b));
    const Tensor ratio = where(eq(larger, 0), 0, minimum(abs(a), abs(b)) / larger);
    return where(isInf(a) | isInf(b), kInfinity, larger * sqrt(1 + (ratio * ratio)));
  });
  addFloatFunction(table, "logaddexp", [](const Tensor& a, const Tensor& b) { return logAddExp(a, b, 1); });
  addFloatFunction(table, "logaddexp2",
                   [](const Tensor& a, const Tensor& b) { return logAddExp(a, b, std::numbers::ln2); });
  addBinary(table, "xlogy.Tensor", xLogY).inPlace();
  addBinary(table, "xlogy.Scalar_Other", xLogY, "Scalar").inPlace();
  table.add("aten::xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor", xLogY);
  addBinary(table, "special_xlog1py", xLogOnePlusY);
  table.add("aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", interpolate).inPlace();
  table.add("aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", interpolate).inPlace();
  table
      .add("aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
           [](const Tensor& self, const Tensor& a, const Tensor& b, const Tensor& value) {
             return addCombined(ScalarOp::Mul, self, a, b, value);
           })
      .inPlace();
  table
      .add("aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
           [](const Tensor& self, const Tensor& a, const Tensor& b, const Tensor& value) {
             return addCombined(ScalarOp::Div, self, a, b, value);
           })
      .inPlace();
}

Tensor powerInDoubles(const Tensor& base, const Tensor& exponent) {
  return pointwise(ScalarOp::Pow, {base, exponent}, DType::F64);
}

}  // namespace

void addArithmeticOperators(OperatorTable& table) {
  table.add("aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", add).inPlace().out();
  table.add("aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", add).inPlace();
  table.add("aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", subtract)
      .inPlace()
      .out();
  table.add("aten::sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", subtract).inPlace();
  table.add("aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", subtractFrom);
  table.add("aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", subtractFrom);
  addBinaryOverloads(table, "mul", multiply).out();
  addBinaryOverloads(table, "div", divide).out();
  table
      .add("aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
           divideRounding)
      .inPlace();
  table
      .add("aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor",
           divideRounding)
      .inPlace();
  addBinary(table, "floor_divide", flooredQuotient).inPlace("aten.floor_divide_.Tensor").out();
  addBinary(table, "floor_divide.Scalar", flooredQuotient, "Scalar").inPlace();
  addBinaryOverloads(table, "fmod", truncatedRemainder);
  addBinaryOverloads(table, "remainder", flooredRemainder);
  table.add("aten::remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", flooredRemainder);
  table.add("aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", powerByNumber)
      .inPlace("aten.pow_.Scalar");
  table.add("aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", power)
      .inPlace("aten.pow_.Tensor");
  table.add("aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor", power);
  addFloatFunctions(table);
  table.add("aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", powerInDoubles);
  table.add("aten::float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", powerInDoubles);
  table.add("aten::float_power.Scalar(Scalar self, Tensor exponent) -> Tensor", powerInDoubles);
  addBinary(table, "ldexp.Tensor", [](const Tensor& a, const Tensor& b) {
    return convert(a * powerInDoubles(2, b), floatResultType(a, b));
  });
}

}  // namespace ingot::ops
