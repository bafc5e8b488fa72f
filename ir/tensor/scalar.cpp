#include "ir/tensor/scalar.h"

#include "ir/support/error.h"

namespace ingot {

DType Scalar::dtype() const {
  if (std::holds_alternative<bool>(value_)) return DType::Bool;
  return std::holds_alternative<Sym>(value_) ? DType::I64 : DType::F64;
}

bool Scalar::isSymbolic() const {
  const Sym* integer = std::get_if<Sym>(&value_);
  return integer != nullptr && !integer->isConstant();
}

double Scalar::toDouble() const {
  if (const double* real = std::get_if<double>(&value_)) return *real;
  return static_cast<double>(toSym().value());
}

Sym Scalar::toSym() const {
  if (const Sym* integer = std::get_if<Sym>(&value_)) return *integer;
  if (const bool* flag = std::get_if<bool>(&value_)) return *flag ? 1 : 0;
  const double real = std::get<double>(value_);
  const bool fits = real >= -0x1p63 && real < 0x1p63;
  if (!fits) fail("the value {} cannot be converted to an integer", real);
  return static_cast<int64_t>(real);
}

}  // namespace ingot
