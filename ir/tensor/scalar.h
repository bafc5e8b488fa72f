// A Python number.
#pragma once

#include <concepts>
#include <variant>

#include "ir/sym/sym.h"
#include "ir/tensor/dtype.h"

namespace ingot {

// NOLINTBEGIN(google-explicit-constructor): numbers convert as freely as they do in Python.
class Scalar {
 public:
  Scalar() = default;
  Scalar(bool value) : value_(value) {}
  Scalar(double value) : value_(value) {}
  Scalar(Sym value) : value_(std::move(value)) {}
  template <std::integral T>
  Scalar(T value) : value_(Sym(value)) {}

  /// Bool, I64 or F64.
  DType dtype() const;
  bool isSymbolic() const;
  /// Throws Error if symbolic.
  double toDouble() const;
  /// Truncates a float; throws Error if it does not fit.
  Sym toSym() const;
  /// Whether this is a plain number equal to `number`.
  bool is(double number) const { return !isSymbolic() && toDouble() == number; }

 private:
  std::variant<Sym, bool, double> value_;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace ingot
