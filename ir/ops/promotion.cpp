#include "ir/ops/promotion.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "ir/ops/shapes.h"
#include "ir/primitives/primitives.h"
#include "ir/support/error.h"

namespace ingot::ops {
namespace {

int kindOf(DType type) {
  if (type == DType::Bool) return 0;
  if (isComplex(type)) return 3;
  return isInteger(type) ? 1 : 2;
}

/// A primitive would take a number beside half operands at the precision of f32.
Tensor roundedNumber(const Scalar& number, DType type) {
  if (!isHalf(type)) return number;
  if (number.isSymbolic()) return convert(number, type);
  const double rounded = halfToFloat(type, floatToHalf(type, static_cast<float>(number.toDouble())));
  return number.is(rounded) ? number : Scalar(rounded);
}

/// `op` is Max for a lower bound and Min for an upper one.
Tensor boundWithin(ScalarOp op, const Tensor& bound, DType type) {
  if (!bound.isNumber() || !isInteger(type)) return bound;
  const Sym value = bound.number().toSym();
  if (type == DType::I64) return value;
  const Sym lowest = lowestValue(type).toSym();
  const Sym highest = highestValue(type).toSym();
  const bool isLower = op == ScalarOp::Max;
  require(isLower ? isLessEqual(value, highest) : isLessEqual(lowest, value),
          "the {} bound {} leaves no value of {}", isLower ? "lower" : "upper", value.str(), torchName(type));
  return isLower ? max(value, lowest) : min(value, highest);
}

}  // namespace

DType resultType(const std::vector<Tensor>& operands) {
  std::array<std::optional<DType>, 3> byPriority;
  for (const Tensor& x : operands) {
    if (!x.defined()) continue;
    const size_t tensorPriority = x.rank() > 0 ? 0 : 1;
    std::optional<DType>& slot = byPriority.at(x.isNumber() ? 2 : tensorPriority);
    const DType type = x.isNumber() && isFloat(x.dtype()) ? DType::F32 : x.dtype();
    slot = slot ? promoteTypes(*slot, type) : type;
  }
  std::optional<DType> result;
  for (const std::optional<DType>& type : byPriority) {
    if (type && (!result || kindOf(*type) > kindOf(*result)))
      result = result && isFloat(*result) ? complexType(*result) : *type;
  }
  if (!result) fail("expected at least one tensor");
  return *result;
}

Tensor convert(const Tensor& x, DType type) {
  if (!x.defined()) return x;
  if (x.isNumber()) return prim::full({}, x.number(), type);
  return x.dtype() == type ? x : prim::map(ScalarOp::Cast, {x}, type);
}

Tensor widen(const Tensor& x) { return x.defined() ? convert(x, mathType(x.dtype())) : x; }

Tensor widen(const Tensor& x, DType type) {
  return convert(x.isNumber() ? roundedNumber(x.number(), type) : convert(x, type), mathType(type));
}

Tensor pointwise(ScalarOp op, std::vector<Tensor> operands, DType type) {
  const bool onlyNumbers = std::ranges::all_of(operands, &Tensor::isNumber);
  for (size_t i = op == ScalarOp::Where ? 1 : 0; i < operands.size(); ++i) {
    Tensor& operand = operands[i];
    operand =
        onlyNumbers || !operand.isNumber() ? convert(operand, type) : roundedNumber(operand.number(), type);
  }
  return prim::map(op, operands, type);
}

Scalar lowestValue(DType type) {
  if (isFloat(type)) return -kInfinity;
  return isUnsigned(type) ? 0 : -highestValue(type).toSym().value() - 1;
}

Scalar highestValue(DType type) {
  switch (type) {
    case DType::Bool: return true;
    case DType::U8: return std::numeric_limits<uint8_t>::max();
    case DType::I8: return std::numeric_limits<int8_t>::max();
    case DType::I16: return std::numeric_limits<int16_t>::max();
    case DType::I32: return std::numeric_limits<int32_t>::max();
    case DType::I64: return std::numeric_limits<int64_t>::max();
    default: return kInfinity;
  }
}

double largestFinite(DType type) {
  switch (type) {
    case DType::F16: return 0x1.ffcp15;
    case DType::BF16: return 0x1.fep127;
    case DType::F32: return std::numeric_limits<float>::max();
    case DType::F64: return std::numeric_limits<double>::max();
    default: return highestValue(type).toDouble();
  }
}

Tensor limited(const Tensor& x, const Tensor& low, const Tensor& high, DType type) {
  const auto limit = [type](ScalarOp op, const Tensor& value, const Tensor& bound) {
    return bound.defined() ? pointwise(op, {value, boundWithin(op, bound, type)}, type) : value;
  };
  return limit(ScalarOp::Min, limit(ScalarOp::Max, x, low), high);
}

void requireFloat(const Tensor& x, std::string_view role) {
  if (!isFloat(x.dtype())) fail("{} must be a floating-point tensor but is {}", role, torchName(x.dtype()));
}

void requireSameType(const Tensor& a, std::string_view roleA, const Tensor& b, std::string_view roleB) {
  if (a.dtype() != b.dtype()) {
    fail("{} is {} but {} is {}; they must have the same dtype", roleA, torchName(a.dtype()), roleB,
         torchName(b.dtype()));
  }
}

void requireFits(const Scalar& value, DType type) {
  if (value.isSymbolic() || !isInteger(type)) return;
  // PyTorch lets negative integers wrap into an unsigned type.
  const bool wraps = isUnsigned(type) && !isFloat(value.dtype());
  const double high = largestFinite(type);
  const double low = wraps ? -high : lowestValue(type).toDouble();
  const double number = value.toDouble();
  if (std::isnan(number) || number < low || number > high)
    fail("{} does not fit in {}", number, torchName(type));
}

}  // namespace ingot::ops
