// Complex arithmetic as arithmetic on real and imaginary parts.
#pragma once

#include "ir/dispatch/functions.h"
#include "ir/primitives/primitives.h"

namespace ingot {

struct Parts {
  Tensor real;
  Tensor imag;

  /// A real tensor or a number has zeros as its imaginary part.
  static Parts of(const Tensor& value);
  /// Broadcasts the parts against each other.
  Tensor joined() const;
  Tensor magnitude() const;
  Tensor angle() const;
};

Parts operator*(const Parts& a, const Parts& b);

/// Whether a tensor or a dtype among the arguments is complex.
bool hasComplex(const Args& args);
/// The result of a primitive that computes with complex numbers. Undefined for one that only moves them.
Tensor computeOnParts(Primitive primitive, const Args& args);

}  // namespace ingot
