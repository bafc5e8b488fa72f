// Sums of products that are not f32. Several rows share each load of the second factor.
#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {

std::optional<Sym> emitSumsInPanels(Evaluator& evaluator, const loop::Nest& nest, Value tile) {
  const auto* form = std::get_if<loop::Reduce>(&nest.form);
  if (form == nullptr || form->combiner != Combiner::Sum || nest.axes.size() < 2 ||
      nest.axes.back().extent() != kPanelWidth)
    return std::nullopt;
  const loop::Expr& product = form->element;
  const Sym& column = nest.axes.back();
  const Sym& row = nest.axes.rbegin()[1];
  // An f32 sum has rules of its own for long chains.
  if (product->kind != loop::Expr::Kind::Apply || product->op != ScalarOp::Mul ||
      product->dtype == DType::F32 || byteSize(product->dtype) < 4 ||
      dependsOn(product->operands[0], column) || dependsOn(product->operands[1], row))
    return std::nullopt;

  constexpr int64_t kSpareRegisters = 4;
  const int64_t most = std::min<int64_t>(
      (evaluator.target().vectorRegisters - kSpareRegisters) * 4 / byteSize(product->dtype), 12);
  const int64_t height =
      row.extent().isConstant() ? ceilDiv(row.extent(), ceilDiv(row.extent(), most)).value() : most;
  const auto outer = std::span(nest.axes).first(nest.axes.size() - 2);
  Shape extents = loop::extentsOf(outer);
  extents.insert(extents.end(), {kPanelWidth / evaluator.lanes(), ceilDiv(row.extent(), height)});
  return distribute(
      evaluator, tile, ingot::product(extents), height * loop::estimatePoints(nest.serialAxes),
      [&](const Sym& unit) {
        Shape indices = loop::unflatten(unit, extents);
        for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator.name(indices[i], extents[i]);
        const Point point = Point()
                                .with(outer, std::span(indices).first(outer.size()))
                                .with(column, evaluator.across(indices[outer.size()]));
        // A last, short group repeats its last row.
        Shape rows;
        for (int64_t i = 0; i < height; ++i)
          rows.push_back(evaluator.name(min((indices.back() * height) + i, row.extent() - 1), row.extent()));
        const Value zero = evaluator.builder().broadcast(
            evaluator.evaluate(loop::Expr::constant(0, product->dtype), {}), evaluator.lanes());
        const Values sums = evaluator.sweep(
            nest.serialAxes, point, Values(height, zero), [&](const Point& inner, Values totals) {
              const Value right = evaluator.evaluate(product->operands[1], inner);
              for (int64_t i = 0; i < height; ++i) {
                const Value left = evaluator.evaluate(product->operands[0], inner.with(row, rows[i]));
                totals[i] =
                    isFloat(product->dtype) ? fma(left, right, totals[i]) : totals[i] + (left * right);
              }
              return totals;
            });
        for (int64_t i = 0; i < height; ++i) {
          Point done = point.with(row, rows[i]);
          done.reduced = sums[i];
          evaluator.when(isLess((indices.back() * height) + i, row.extent()),
                         [&] { evaluator.runStores(nest.stores, done); });
        }
      });
}

}  // namespace ingot::cpu
