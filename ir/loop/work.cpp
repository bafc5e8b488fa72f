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
  const Sym points = countOf(nest.axes);
  const Sym steps = countOf(nest.serialAxes);
  std::vector<Expr> values;
  for (const Store& store : nest.stores) values.push_back(store.value);
  const Sym stored = points * floatOperations(values);
  if (nest.is<Contraction>()) return (2 * points * steps * nest.as<Contraction>().depth()) + stored;
  if (nest.is<Attention>()) {
    const AttentionAxes axes(nest);
    const Sym scores = countOf(Shape{axes.batch, axes.query, axes.head, axes.key});
    return (2 * scores *
            ((axes.keyFeature.extent() * nest.as<Attention>().format.together) +
             axes.valueFeature.extent())) +
           stored;
  }
  if (nest.is<Reduce, Scan>()) return (points * steps * (floatOperations(nest.operands()) + 1)) + stored;
  return stored * steps;
}

}  // namespace

Work workOf(const Program& program, const Kernel& kernel) {
  Work work;
  std::map<BufferId, Sym> reached;
  for (const Nest& nest : kernel.nests) {
    if (nest.is<Contraction>() && nest.as<Contraction>().condition) continue;
    work.flops += flopsOf(nest);
    for (const Expr& access : loadsOf(nest.expressions())) {
      Sym points = 1;
      for (const Shape* axes : {&nest.axes, &nest.serialAxes}) {
        for (const Sym& axis : *axes) points *= dependsOn(access, axis) ? axis.extent() : 1;
      }
      reached[access->buffer] += points * byteSize(access->dtype);
    }
  }
  for (const auto& local : kernel.locals) reached.erase(local.first);
  for (const auto& [id, bytes] : reached)
    work.bytes += min(bytes, product(program.buffers[id].sizes) * byteSize(program.buffers[id].dtype));
  return work;
}

bool hasFewRows(const Nest& nest) {
  constexpr int64_t kMostRows = 3;
  return bounds(countOf(ProductAxes(nest).rows)).max <= kMostRows;
}

double estimateProducts(const Nest& nest) {
  return static_cast<double>(estimatePoints(nest.axes)) *
         static_cast<double>(estimatePoints(nest.serialAxes));
}

bool isShortProduct(const Nest& nest) {
  // Each is a few microseconds, with tensor cores and without.
  const double most = isHalf(nest.as<Contraction>().left.format.element) ? 0x1p30 : 0x1p24;
  return hasFewRows(nest) || estimateProducts(nest) < most;
}

}  // namespace ingot::loop
