// Each reshape of a transposed value divides its indices once more and multiplies their coefficients, so a
// long chain must be broken by a copy.
#pragma once

#include "ir/loop/expr.h"

namespace ingot::loop {

/// Whether the indices in `value` stay small once its axes are replaced by `indices`.
bool composesWith(const Expr& value, const Shape& indices);

}  // namespace ingot::loop
