// From an element of a buffer back to the point of a nest that accesses it.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

/// If `load` reads each element of `buffer` once as `axes` run, the axes' values at the element `indices`.
std::optional<Shape> invertAccess(const Expr& load, const Shape& axes, const Buffer& buffer,
                                  const Shape& indices);

}  // namespace ingot::loop
