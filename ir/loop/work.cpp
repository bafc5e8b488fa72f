#include "ir/loop/work.h"

#include <map>

namespace ingot::loop {
namespace {

int64_t floatOperations(std::span<const Expr> roots) {
  int64_t count = 0;
  forEachNode(roots, [&](const Expr& node) {
    if (node->kind == Expr::Kind::Apply && node->op > ScalarOp::Bitcast && isFloat(node->dtype))
      count += node->op == ScalarOp::Fma ? 2 : 1;
  });
  return count;
}

Sym flopsOf(const Nest& nest) {
  const Sym points = product(extentsOf(nest.axes));
  const Sym steps = product(extentsOf(nest.serialAxes));
  std::vector<Expr> values;
  for (const Store& store : nest.stores) values.push_back(store.value);
  const Sym stored = points * floatOperations(values);
  switch (nest.form) {
    case Nest::Form::Contraction: return (2 * points * steps) + stored;
    case Nest::Form::Attention: {
      const Sym rows = product(extentsOf(std::span(nest.axes).first(3)));
      return (2 * rows * steps) + (2 * points * nest.serialAxes[0].extent()) + stored;
    }
    case Nest::Form::Reduce:
    case Nest::Form::Scan: return (points * steps * (floatOperations(nest.operands) + 1)) + stored;
    default: return stored * steps;
  }
}

}  // namespace

Work workOf(const Program& program, const Kernel& kernel) {
  Work work;
  std::map<BufferId, Sym> reached;
  for (const Nest& nest : kernel.nests) {
    if (nest.condition) continue;
    work.flops += flopsOf(nest);
    for (const Expr& access : loadsOf(nest.expressions())) {
      Sym points = 1;
      for (const Shape* axes : {&nest.axes, &nest.serialAxes}) {
        for (const Sym& axis : *axes) points *= dependsOn(access, axis) ? axis.extent() : 1;
      }
      reached[access->buffer] += points;
    }
  }
  for (const auto& local : kernel.locals) reached.erase(local.first);
  for (const auto& [id, points] : reached)
    work.bytes += min(points, product(program.buffers[id].sizes)) * byteSize(program.buffers[id].dtype);
  return work;
}

}  // namespace ingot::loop
