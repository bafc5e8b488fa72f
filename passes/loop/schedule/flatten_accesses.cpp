#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Whether every index in the nest depends on `outer` and `inner` only through their row-major position.
bool walkedTogether(const Nest& nest, const Sym& outer, const Sym& inner) {
  bool together = true;
  const auto check = [&](const Sym& index) {
    const auto outerStep = coefficientOf(index, outer);
    const auto innerStep = coefficientOf(index, inner);
    together = together && outerStep && innerStep && *outerStep == *innerStep * inner.extent();
  };
  forEachNode(nest.expressions(), [&](const Expr& node) {
    check(node->integer);
    for (const Sym& index : node->indices) check(index);
  });
  return together;
}

void joinAxes(Nest& nest, Shape& axes, size_t first) {
  for (size_t position = axes.size(); position-- > first + 1;) {
    const Shape pair = {axes[position - 1], axes[position]};
    if (!walkedTogether(nest, pair[0], pair[1])) continue;
    const Sym joined = Sym::index(pair[1].asAtom()->name, pair[0].extent() * pair[1].extent());
    nest.substitute(pair, Shape{0, joined});
    axes[position - 1] = joined;
    axes.erase(axes.begin() + position);
  }
}

void dropUnitAxes(Nest& nest, Shape& axes) {
  for (size_t position = axes.size(); position-- > 0 && axes.size() > 1;) {
    if (axes[position].extent() != 1) continue;
    nest.substitute(Shape{axes[position]}, Shape{0});
    axes.erase(axes.begin() + position);
  }
}

}  // namespace

void flattenAccesses(Program& program) {
  for (Kernel& kernel : program.kernels) {
    for (Nest& nest : kernel.nests) {
      nest.transform([&](const Expr& node) {
        if (!node.isLoad()) return node;
        const Buffer& buffer = program.buffers[node->buffer];
        const Sym offset =
            floorDiv(buffer.offsetOf(node->indices), byteSize(node->dtype) / byteSize(buffer.dtype));
        return Expr::load(node->buffer, node->dtype, {offset}, node->operands);
      });
      const bool sumsFreely = nest.is<Contraction>() && !nest.as<Contraction>().groupScale;
      if (sumsFreely) dropUnitAxes(nest, nest.serialAxes);
      if (sumsFreely || nest.is<Reduce>()) joinAxes(nest, nest.serialAxes, 0);
      if (!nest.isTiled()) joinAxes(nest, nest.axes, kernel.sharedAxes);
      nest.renameAxes();
    }
  }
}

}  // namespace ingot::loop
