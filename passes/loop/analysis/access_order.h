// How the order of a nest's axes and the layout of a buffer follow from each other.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

/// Roughly how many elements a step along `axis` moves an access by; nothing if it does not move. The
/// buffer's layout must be known.
std::optional<int64_t> stepAlong(const Expr& access, const Buffer& buffer, const Sym& axis);

/// The order of dimensions, outermost first, in which loops over `axes` walk the accessed buffer forwards.
Dims dimensionOrder(const Expr& access, const Shape& axes);

/// Strides for dimensions in this order. Tiles read several rows at once, so theirs may get a gap.
Shape chooseStrides(const Buffer& buffer, const Dims& order, bool readByTiles);

/// Whether the value comes from a buffer in panels.
bool isEncoded(const Expr& value, const Program& program);

/// Whether a reduction's elements are nearer in memory along its last serial axis than along its last
/// parallel one.
bool reducesRows(const Nest& nest, const Program& program);

}  // namespace ingot::loop
