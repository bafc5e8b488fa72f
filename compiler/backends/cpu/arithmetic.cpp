#include "compiler/backends/cpu/arithmetic.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "compiler/backends/cpu/vector_math.h"
#include "ir/support/error.h"
#include "runtime/kernel_abi.h"

namespace ingot::cpu {
namespace {

abi::MathFunction libraryFunction(ScalarOp op) {
  static_assert(static_cast<int>(ScalarOp::Lgamma) - static_cast<int>(ScalarOp::Exp) ==
                static_cast<int>(abi::MathFunction::Lgamma));
  switch (op) {
    case ScalarOp::Pow: return abi::MathFunction::Pow;
    case ScalarOp::Atan2: return abi::MathFunction::Atan2;
    case ScalarOp::Rem: return abi::MathFunction::Fmod;
    default:
      INGOT_ASSERT(op >= ScalarOp::Exp && op <= ScalarOp::Lgamma);
      return static_cast<abi::MathFunction>(static_cast<int>(op) - static_cast<int>(ScalarOp::Exp));
  }
}

/// The operations that are one instruction on floats and on integers alike.
std::optional<Op> directOperation(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return Op::Add;
    case ScalarOp::Sub: return Op::Sub;
    case ScalarOp::Mul: return Op::Mul;
    case ScalarOp::And: return Op::And;
    case ScalarOp::Or: return Op::Or;
    case ScalarOp::Xor: return Op::Xor;
    case ScalarOp::Eq: return Op::Eq;
    case ScalarOp::Ne: return Op::Ne;
    case ScalarOp::Where: return Op::Select;
    case ScalarOp::Floor: return Op::Floor;
    case ScalarOp::Ceil: return Op::Ceil;
    case ScalarOp::Trunc: return Op::Trunc;
    case ScalarOp::Round: return Op::Round;
    case ScalarOp::Sqrt: return Op::Sqrt;
    case ScalarOp::CopySign: return Op::CopySign;
    case ScalarOp::Fma: return Op::Fma;
    default: return std::nullopt;
  }
}

}  // namespace

Element elementOf(DType dtype) {
  switch (dtype) {
    case DType::Bool: return Element::Bit;
    case DType::U8:
    case DType::I8: return Element::I8;
    case DType::I16:
    case DType::F16:
    case DType::BF16: return Element::I16;
    case DType::I32: return Element::I32;
    case DType::I64: return Element::I64;
    case DType::F32: return Element::F32;
    case DType::F64: return Element::F64;
    default: bug("the type {} reached code generation", torchName(dtype));
  }
}

Value Arithmetic::compute(ScalarOp op, DType dtype, const Values& operands) {
  if (dtype == DType::Bool && op == ScalarOp::Add) return operands[0] | operands[1];
  if (const auto direct = directOperation(op)) return builder_.apply(*direct, operands);
  return isFloat(dtype) ? onFloats(op, operands) : onIntegers(op, dtype, operands);
}

Value Arithmetic::onFloats(ScalarOp op, const Values& x) {
  const bool single = x[0].element == Element::F32;
  switch (op) {
    case ScalarOp::Neg: return builder_.apply(Op::Neg, x);
    case ScalarOp::Abs: return builder_.apply(Op::Abs, x);
    case ScalarOp::Div: return x[0] / x[1];
    case ScalarOp::Lt: return x[0] < x[1];
    case ScalarOp::Le: return x[0] <= x[1];
    // Against a constant, the test for NaN folds away and one instruction is left.
    case ScalarOp::Max: return select(isNaN(x[1]), x[1], atLeast(x[0], x[1]));
    case ScalarOp::Min: return select(isNaN(x[1]), x[1], atMost(x[0], x[1]));
    case ScalarOp::Exp: return exp(x[0]);
    case ScalarOp::Log: return log(x[0]);
    case ScalarOp::Expm1: return expm1(x[0]);
    case ScalarOp::Log1p: return log1p(x[0]);
    case ScalarOp::Tanh: return tanh(x[0]);
    case ScalarOp::Erf: return erf(x[0]);
    case ScalarOp::Erfc: return erfc(x[0]);
    case ScalarOp::Sinh: return sinh(x[0]);
    case ScalarOp::Cosh: return cosh(x[0]);
    case ScalarOp::Asinh: return asinh(x[0]);
    case ScalarOp::Acosh: return acosh(x[0]);
    case ScalarOp::Atanh: return atanh(x[0]);
    case ScalarOp::Asin: return atan2(x[0], cathetus(x[0]));
    case ScalarOp::Acos: return atan2(cathetus(x[0]), x[0]);
    case ScalarOp::Atan: return atan2(x[0], constantLike(x[0], 1));
    case ScalarOp::Atan2: return atan2(x[0], x[1]);
    case ScalarOp::Pow: return single ? pow(x[0], x[1]) : viaLibrary(op, x);
    case ScalarOp::Sin:
    case ScalarOp::Cos:
    case ScalarOp::Tan: {
      const Value quick =
          op == ScalarOp::Tan ? sine(x[0], false) / sine(x[0], true) : sine(x[0], op == ScalarOp::Cos);
      return unlessHard(op, x, quick, constantLike(x[0], kLargestSineArgument) < apply(Op::Abs, x));
    }
    case ScalarOp::Rem: {
      if (!single) return viaLibrary(op, x);
      // In f64, a quotient this small truncates to the right integer, and its product with the divisor is
      // exact.
      const Value a = builder_.convert(x[0], Element::F64);
      const Value b = builder_.convert(x[1], Element::F64);
      const Value quotient = apply(Op::Trunc, {a / b});
      const Value rest = builder_.convert(a - (quotient * b), Element::F32);
      const Value isLarge =
          constantLike(rest, 0x1p27) < apply(Op::Abs, {builder_.convert(quotient, Element::F32)});
      return unlessHard(op, x, apply(Op::CopySign, {rest, x[0]}), isLarge | isNaN(rest));
    }
    default: return viaLibrary(op, x);
  }
}

Value Arithmetic::onIntegers(ScalarOp op, DType dtype, const Values& x) {
  const bool natural = isUnsigned(dtype);
  const auto less = [&](Value a, Value b) { return apply(natural ? Op::LtUnsigned : Op::Lt, {a, b}); };
  const Value zero = constantLike(x[0], 0);
  const Value lastBit = constantLike(x[0], bitWidth(x[0].element) - 1);
  switch (op) {
    case ScalarOp::Neg: return zero - x[0];
    case ScalarOp::Abs: return select(less(x[0], zero), zero - x[0], x[0]);
    case ScalarOp::Not: return ~x[0];
    case ScalarOp::Lt: return less(x[0], x[1]);
    case ScalarOp::Le: return apply(natural ? Op::LeUnsigned : Op::Le, {x[0], x[1]});
    case ScalarOp::Max: return select(less(x[0], x[1]), x[1], x[0]);
    case ScalarOp::Min: return select(less(x[1], x[0]), x[1], x[0]);
    case ScalarOp::Div:
    case ScalarOp::Rem: return divide(op, dtype, x[0], x[1]);
    case ScalarOp::Shl:
    case ScalarOp::Shr: {
      const Value inRange = apply(Op::LeUnsigned, {x[1], lastBit});
      const Value count = select(inRange, x[1], lastBit);
      if (op == ScalarOp::Shr && !natural) return apply(Op::Shr, {x[0], count});
      return select(inRange, apply(op == ScalarOp::Shl ? Op::Shl : Op::ShrUnsigned, {x[0], count}), zero);
    }
    default: bug("{} does not take {}", name(op), torchName(dtype));
  }
}

Value Arithmetic::divide(ScalarOp op, DType dtype, Value a, Value b) {
  // The processor would trap on a zero divisor, and on the lowest value divided by -1.
  const Value one = constantLike(b, 1);
  const Value nonZero = select(equal(b, constantLike(b, 0)), one, b);
  if (isUnsigned(dtype)) return apply(op == ScalarOp::Div ? Op::DivUnsigned : Op::RemUnsigned, {a, nonZero});
  const Value negates = equal(b, constantLike(b, -1));
  const Value divisor = select(negates, one, nonZero);
  const Value quotient = signedQuotient(a, divisor);
  if (op == ScalarOp::Rem) return a - (quotient * divisor);
  return select(negates, constantLike(a, 0) - a, quotient);
}

/// No processor divides vectors of integers, but f64 gives the exact quotient of those that fit 32 bits.
Value Arithmetic::signedQuotient(Value a, Value b) {
  if (std::max(a.lanes, b.lanes) == 1) return a / b;
  const auto real = [&](Value x) {
    return builder_.convert(builder_.convert(x, Element::I32), Element::F64);
  };
  const auto narrowQuotient = [&] {
    return builder_.convert(builder_.convert(real(a) / real(b), Element::I32), a.element);
  };
  if (a.element != Element::I64) return narrowQuotient();
  const auto isWide = [](Value x) {
    return apply(Op::LtUnsigned, {constantLike(x, 0x1p31), x + constantLike(x, 0x1p30)});
  };
  return builder_.when(builder_.any(isWide(a) | isWide(b)), {narrowQuotient()},
                       [&] { return Values{a / b}; })[0];
}

Value Arithmetic::unlessHard(ScalarOp op, const Values& x, Value quick, Value isHard) {
  return builder_.when(builder_.any(isHard), {quick},
                       [&] { return Values{select(isHard, viaLibrary(op, x), quick)}; })[0];
}

Value Arithmetic::viaLibrary(ScalarOp op, const Values& x) {
  const Value table = helper(offsetof(abi::Helpers, math));
  const Value function = pointerField(table, static_cast<size_t>(libraryFunction(op)) * sizeof(void*));
  const int lanes = std::max(x.front().lanes, x.back().lanes);
  const Element element = x[0].element;
  const auto oneLane = [&](Value lane, const Values& results) {
    const auto argument = [&](Value operand) {
      return builder_.convert(builder_.extract(operand, lane), Element::F64);
    };
    const Value result = builder_.call(function, Element::F64, {argument(x.front()), argument(x.back())});
    return Values{builder_.insert(results[0], lane, builder_.convert(result, element))};
  };
  return builder_.loop(builder_.integer(lanes), {builder_.real(0, element, lanes)}, oneLane)[0];
}

Value Arithmetic::cast(Value value, DType from, DType to) {
  if (isHalf(from)) return widenHalf(value, from, target_.convertsF16);
  if (isHalf(to)) return narrowToHalf(value, to, target_.convertsF16);
  if (to == DType::Bool) return apply(Op::Ne, {value, constantLike(value, 0)});
  if (isFloat(from) && !isFloat(to)) {
    const Value fits = apply(Op::Abs, {value}) < constantLike(value, 0x1p63);
    value = select(fits, builder_.convert(value, Element::I64),
                   builder_.integer(std::numeric_limits<int64_t>::min()));
  }
  return builder_.convert(value, elementOf(to), isUnsigned(from));
}

void Arithmetic::report(Value failed, int fault, Value value, Value limit) {
  builder_.when(builder_.any(failed), [&] {
    const Value flags = builder_.convert(failed, Element::I32);
    const Value last = builder_.integer(failed.lanes - 1);
    const Value first =
        builder_.loop(builder_.integer(failed.lanes), {limit}, [&](Value step, const Values& found) {
          const Value passed = equal(builder_.extract(flags, last - step), builder_.integer(0, Element::I32));
          return Values{select(passed, found[0], builder_.extract(value, last - step))};
        })[0];
    builder_.call(helper(offsetof(abi::Helpers, fault)), std::nullopt,
                  {call_, builder_.integer(fault), first, limit});
  });
}

Value Arithmetic::pointerField(Value structure, size_t byteOffset) {
  const Value field =
      builder_.advance(structure, Element::I8, builder_.integer(static_cast<int64_t>(byteOffset)));
  return builder_.loadInvariant(field, Element::Pointer, 1);
}

Value Arithmetic::helper(size_t byteOffset) {
  return pointerField(pointerField(call_, offsetof(abi::KernelCall, helpers)), byteOffset);
}

}  // namespace ingot::cpu
