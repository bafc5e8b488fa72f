#include "ir/dispatch/complex_parts.h"

#include <algorithm>

#include "ir/dispatch/operator.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Tensor real(ScalarOp op, const Tensor& x) { return prim::map(op, {x}, x.dtype()); }

/// Smith's method, in which no square can overflow.
Parts quotient(const Parts& a, const Parts& b) {
  const Tensor isFlat = ge(abs(b.real), abs(b.imag));
  const Tensor large = where(isFlat, b.real, b.imag);
  const Tensor small = where(isFlat, b.imag, b.real);
  const Tensor ratio = where(eq(large, 0), small, small / large);
  const Tensor divisor = large + (small * ratio);
  return {where(isFlat, a.real + (a.imag * ratio), (a.real * ratio) + a.imag) / divisor,
          where(isFlat, a.imag - (a.real * ratio), (a.imag * ratio) - a.real) / divisor};
}

Parts squareRoot(const Parts& z) {
  const Tensor large = sqrt((z.magnitude() / 2) + (abs(z.real) / 2));
  const Tensor small = where(eq(large, 0), 0, abs(z.imag) / (large * 2));
  const Tensor isLeft = lt(z.real, 0);
  return {where(isLeft, small, large), copysign(where(isLeft, large, small), z.imag)};
}

Parts exponential(const Parts& z) {
  const Tensor length = exp(z.real);
  return {length * cos(z.imag), where(eq(z.imag, 0), z.imag, length * sin(z.imag))};
}

Parts logarithm(const Parts& z) { return {log(z.magnitude()), z.angle()}; }

Parts power(const Parts& base, const Parts& exponent) {
  const Parts general = exponential(exponent * logarithm(base));
  const Tensor isOne = eq(exponent.real, 0) & eq(exponent.imag, 0);
  const Tensor isZero = eq(base.real, 0) & eq(base.imag, 0) & gt(exponent.real, 0);
  return {where(isOne, 1, where(isZero, 0, general.real)), where(isOne | isZero, 0, general.imag)};
}

Parts hyperbolic(ScalarOp op, const Parts& z) {
  using enum ScalarOp;
  if (op == Sinh) return {real(Sinh, z.real) * cos(z.imag), real(Cosh, z.real) * sin(z.imag)};
  if (op == Cosh) return {real(Cosh, z.real) * cos(z.imag), real(Sinh, z.real) * sin(z.imag)};
  // Kahan's form, which neither overflows nor cancels near the poles.
  const Tensor across = tanh(z.real);
  const Tensor along = real(Tan, z.imag);
  const Tensor secant = 1 / real(Cosh, z.real);
  const Tensor divisor = 1 + (across * across * along * along);
  return {across * (1 + (along * along)) / divisor, along * secant * secant / divisor};
}

/// `f(i z) / i`, for the hyperbolic function `f`.
Parts circular(ScalarOp hyperbolicOp, const Parts& z) {
  const Parts turned = hyperbolic(hyperbolicOp, {-z.imag, z.real});
  return {turned.imag, -turned.real};
}

Parts mathOnParts(ScalarOp op, const std::vector<Parts>& x) {
  using enum ScalarOp;
  switch (op) {
    case Neg: return {-x[0].real, -x[0].imag};
    case Add: return {x[0].real + x[1].real, x[0].imag + x[1].imag};
    case Sub: return {x[0].real - x[1].real, x[0].imag - x[1].imag};
    case Mul: return x[0] * x[1];
    case Div: return quotient(x[0], x[1]);
    case Pow: return power(x[0], x[1]);
    case Sqrt: return squareRoot(x[0]);
    case Exp: return exponential(x[0]);
    case Log: return logarithm(x[0]);
    case Sinh:
    case Cosh:
    case Tanh: return hyperbolic(op, x[0]);
    case Sin: return circular(Sinh, x[0]);
    case Tan: return circular(Tanh, x[0]);
    case Cos: return hyperbolic(Cosh, {-x[0].imag, x[0].real});
    default: fail("{} of complex numbers is not supported", name(op));
  }
}

Tensor castOnParts(const Tensor& x, DType dtype) {
  const Parts z = Parts::of(isComplex(x.dtype()) ? x : prim::map(ScalarOp::Cast, {x}, partType(dtype)));
  if (dtype == DType::Bool) return ne(z.real, 0) | ne(z.imag, 0);
  const auto converted = [&](const Tensor& part) {
    return prim::map(ScalarOp::Cast, {part}, partType(dtype));
  };
  return isComplex(dtype) ? prim::complex(converted(z.real), converted(z.imag)) : converted(z.real);
}

Tensor mapOnParts(ScalarOp op, const std::vector<Tensor>& operands, DType dtype) {
  using enum ScalarOp;
  if (std::ssize(operands) != arity(op)) fail("{} takes {} operands", name(op), arity(op));
  if (op == Cast) return castOnParts(operands[0], dtype);
  if ((op == Mul || op == Div) && operands[1].isNumber()) {
    const Parts z = Parts::of(operands[0]);
    return prim::complex(prim::map(op, {z.real, operands[1]}, partType(dtype)),
                         prim::map(op, {z.imag, operands[1]}, partType(dtype)));
  }
  std::vector<Parts> x;
  for (const Tensor& operand : std::span(operands).subspan(op == Where ? 1 : 0))
    x.push_back(Parts::of(operand.isNumber() ? prim::full({}, operand.number(), partType(dtype)) : operand));
  if (op == Eq) return eq(x[0].real, x[1].real) & eq(x[0].imag, x[1].imag);
  if (op == Ne) return ne(x[0].real, x[1].real) | ne(x[0].imag, x[1].imag);
  if (op != Where) return mathOnParts(op, x).joined();
  return Parts{where(operands[0], x[0].real, x[1].real), where(operands[0], x[0].imag, x[1].imag)}.joined();
}

/// Calls the primitive with some arguments replaced.
Tensor callWith(Primitive primitive, Args args, std::initializer_list<std::pair<size_t, Arg>> replacements) {
  for (const auto& [position, value] : replacements) args[position] = value;
  return call(targetOf(primitive), std::move(args)).toTensor();
}

Tensor bilinearOnParts(Primitive primitive, const Args& args) {
  const Parts a = Parts::of(args[0].toTensor());
  const Parts b = Parts::of(args[1].toTensor());
  const auto times = [&](const Tensor& x, const Tensor& y) {
    return callWith(primitive, args, {{0, x}, {1, y}});
  };
  return prim::complex(times(a.real, b.real) - times(a.imag, b.imag),
                       times(a.real, b.imag) + times(a.imag, b.real));
}

}  // namespace

Parts Parts::of(const Tensor& value) {
  if (value.isNumber()) return {value, 0};
  if (isComplex(value.dtype())) return {prim::part(value, false), prim::part(value, true)};
  return {value, prim::full(value.sizes(), 0, value.dtype(), value.device())};
}

Tensor Parts::joined() const {
  const Shape sizes = broadcastShapes(real.sizes(), imag.sizes());
  return prim::complex(real.sizes() == sizes ? real : prim::expand(real, sizes),
                       imag.sizes() == sizes ? imag : prim::expand(imag, sizes));
}

Tensor Parts::magnitude() const { return call("aten.hypot.default", {real, imag}).toTensor(); }

Tensor Parts::angle() const { return prim::map(ScalarOp::Atan2, {imag, real}, real.dtype()); }

Parts operator*(const Parts& a, const Parts& b) {
  return {(a.real * b.real) - (a.imag * b.imag), (a.real * b.imag) + (a.imag * b.real)};
}

bool hasComplex(const Args& args) {
  // NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of lists.
  return std::ranges::any_of(args, [](const Arg& arg) {
    if (const auto* tensor = arg.getIf<Tensor>()) return isComplex(tensor->dtype());
    if (const auto* list = arg.getIf<Arg::List>()) return hasComplex(*list);
    return arg.is<DType>() && isComplex(arg.toDType());
  });
}

Tensor computeOnParts(Primitive primitive, const Args& args) {
  using enum Primitive;
  switch (primitive) {
    case Full: return Parts::of(callWith(Full, args, {{2, partType(args[2].toDType())}})).joined();
    case Map: return mapOnParts(toScalarOp(args[0]), args[1].toTensors(), args[2].toDType());
    case Matmul:
    case Convolution: return bilinearOnParts(primitive, args);
    case Pad: {
      const Parts z = Parts::of(args[0].toTensor());
      return prim::complex(callWith(Pad, args, {{0, z.real}}), callWith(Pad, args, {{0, z.imag}, {3, 0}}));
    }
    case Scatter: {
      if (args[3].isNone() || toCombiner(args[3]) != Combiner::Sum) return {};
      const Parts self = Parts::of(args[0].toTensor());
      const Parts source = Parts::of(args[2].toTensor());
      return prim::complex(callWith(Scatter, args, {{0, self.real}, {2, source.real}}),
                           callWith(Scatter, args, {{0, self.imag}, {2, source.imag}}));
    }
    default: return {};
  }
}

}  // namespace ingot
