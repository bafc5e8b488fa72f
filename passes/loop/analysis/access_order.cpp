#include "passes/loop/analysis/access_order.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace ingot::loop {
namespace {

/// Rows that lie a multiple of this apart all fall into the same set of a first-level cache.
constexpr int64_t kAliasingBytes = 2048;
constexpr int64_t kCacheLineBytes = 64;

bool indexDependsOn(const Expr& access, size_t dim, const Sym& axis) {
  bool found = false;
  forEachLeaf(access->indices[dim], [&](const Sym& leaf) {
    const auto operand = indirectOperand(*leaf.asAtom());
    found = found || (operand ? dependsOn(access->operands[*operand], axis) : leaf == axis);
  });
  return found;
}

}  // namespace

std::optional<int64_t> stepAlong(const Expr& access, const Buffer& buffer, const Sym& axis) {
  std::optional<int64_t> smallest;
  for (size_t dim = 0; dim < access->indices.size(); ++dim) {
    if (buffer.sizes[dim] == 1 || !indexDependsOn(access, dim, axis)) continue;
    const int64_t factor = std::abs(estimate(coefficientOf(access->indices[dim], axis).value_or(1)));
    const int64_t step = std::max<int64_t>(factor, 1) * estimate((*buffer.strides)[dim]);
    smallest = std::min(step, smallest.value_or(step));
  }
  return smallest;
}

Dims dimensionOrder(const Expr& access, const Shape& axes) {
  Dims innermostAxis(access->indices.size(), -1);
  for (size_t dim = 0; dim < innermostAxis.size(); ++dim) {
    for (int64_t position = 0; position < std::ssize(axes); ++position) {
      if (indexDependsOn(access, dim, axes[position])) innermostAxis[dim] = position;
    }
  }
  Dims order(innermostAxis.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(innermostAxis[dim], dim); });
  return order;
}

Shape chooseStrides(const Buffer& buffer, const Dims& order, bool readByTiles) {
  Shape sizes = buffer.sizes;
  if (readByTiles && order.size() > 1) {
    Sym& row = sizes[order.back()];
    const bool aliases = row.isConstant() && row.value() * byteSize(buffer.dtype) % kAliasingBytes == 0;
    if (aliases && row != product(sizes)) row += kCacheLineBytes / byteSize(buffer.dtype);
  }
  return stridesInOrder(sizes, order);
}

bool isEncoded(const Expr& value, const Program& program) {
  return std::ranges::any_of(loadsOf({&value, 1}), [&](const Expr& load) {
    return program.buffers[load->buffer].encoding.has_value();
  });
}

bool reducesRows(const Nest& nest, const Program& program) {
  if (!nest.is<Reduce>() || nest.serialAxes.empty()) return false;
  if (nest.axes.empty()) return true;
  int64_t preference = 0;
  for (const Expr& load : loadsOf(nest.operands())) {
    const Buffer& buffer = program.buffers[load->buffer];
    if (!buffer.strides) continue;
    preference += stepAlong(load, buffer, nest.axes.back()).value_or(0) > 1 ? 1 : 0;
    preference -= stepAlong(load, buffer, nest.serialAxes.back()).value_or(0) > 1 ? 1 : 0;
  }
  return preference > 0;
}

}  // namespace ingot::loop
