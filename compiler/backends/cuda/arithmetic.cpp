#include "compiler/backends/cuda/arithmetic.h"

#include <fmt/format.h>

#include <cmath>

#include "compiler/backends/cuda/writer.h"
#include "ir/support/error.h"

namespace ingot::cuda {
namespace {

using Operands = std::span<const std::string>;

std::string call(std::string_view function, Operands x) {
  return fmt::format("{}({})", function, fmt::join(x, ", "));
}

std::string_view infix(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return "+";
    case ScalarOp::Sub: return "-";
    case ScalarOp::Mul: return "*";
    case ScalarOp::Div: return "/";
    case ScalarOp::And: return "&";
    case ScalarOp::Or: return "|";
    case ScalarOp::Xor: return "^";
    case ScalarOp::Eq: return "==";
    case ScalarOp::Ne: return "!=";
    case ScalarOp::Lt: return "<";
    case ScalarOp::Le: return "<=";
    default: return "";
  }
}

std::string cast(DType from, DType to, Operands x) {
  if (isHalf(from)) return call("widen", x);
  if (isHalf(to)) return call(to == DType::F16 ? "toF16" : "toBf16", x);
  if (to == DType::Bool) return x[0] + " != 0";
  if (isFloat(from) && !isFloat(to)) return fmt::format("{}({})", typeName(to), call("truncate", x));
  return call(typeName(to), x);
}

std::string onFloats(ScalarOp op, DType dtype, Operands x) {
  if (!infix(op).empty()) return fmt::format("{} {} {}", x[0], infix(op), x[1]);
  std::string function(name(op));
  if (op == ScalarOp::Neg) return "-" + x[0];
  if (op == ScalarOp::Abs) function = "fabs";
  if (op == ScalarOp::Round) function = "rint";
  if (op == ScalarOp::Rem) function = "fmod";
  return call(dtype == DType::F32 ? function + "f" : function, x);
}

/// Unsigned arithmetic wraps, where signed overflow would be undefined.
std::string onIntegers(ScalarOp op, DType dtype, Operands x) {
  const std::string_view type = typeName(dtype);
  switch (op) {
    case ScalarOp::Neg: return fmt::format("{}(0 - u64({}))", type, x[0]);
    case ScalarOp::Abs:
      return isUnsigned(dtype) ? x[0] : fmt::format("{0} < 0 ? {1}(0 - u64({0})) : {0}", x[0], type);
    case ScalarOp::Not: return dtype == DType::Bool ? "!" + x[0] : fmt::format("{}(~{})", type, x[0]);
    case ScalarOp::Add:
    case ScalarOp::Sub:
    case ScalarOp::Mul: return fmt::format("{}(u64({}) {} u64({}))", type, x[0], infix(op), x[1]);
    case ScalarOp::And:
    case ScalarOp::Or:
    case ScalarOp::Xor: return fmt::format("{}({} {} {})", type, x[0], infix(op), x[1]);
    case ScalarOp::Div: return call("divide", x);
    case ScalarOp::Rem: return call("modulo", x);
    case ScalarOp::Shl: return call("shiftLeft", x);
    case ScalarOp::Shr: return call("shiftRight", x);
    default: bug("{} does not take {}", name(op), torchName(dtype));
  }
}

}  // namespace

std::string realLiteral(double value, DType dtype) {
  const bool single = dtype == DType::F32;
  const double size = std::abs(value);
  std::string text;
  if (std::isfinite(value)) {
    text = single ? fmt::format("{}", static_cast<float>(size)) : fmt::format("{}", size);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    if (single) text += "f";
  } else {
    text = std::isnan(value) ? "notANumber()" : "infinity()";
    if (!single) text = "double(" + text + ")";
  }
  return std::signbit(value) ? "(-" + text + ")" : text;
}

std::string applied(ScalarOp op, DType from, DType to, Operands x) {
  if (isComparison(op)) return fmt::format("{} {} {}", x[0], infix(op), x[1]);
  switch (op) {
    case ScalarOp::Cast: return cast(from, to, x);
    case ScalarOp::Bitcast: return fmt::format("bitCast<{}>({})", typeName(to), x[0]);
    case ScalarOp::Where: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    case ScalarOp::Max: return call("maximum", x);
    case ScalarOp::Min: return call("minimum", x);
    default: return isFloat(from) ? onFloats(op, from, x) : onIntegers(op, from, x);
  }
}

}  // namespace ingot::cuda
