// Each block of rows is multiplied by the weights that any of its rows chose, and a row keeps the result of
// its own. Rows that are sorted by their choice, as for a grouped matmul, therefore cost little more than one
// weight each, and no weight is copied.
#include <algorithm>

#include "passes/loop/lower/tiled.h"

namespace ingot::loop {
namespace {

/// Enough rows to keep a weight's read from memory shorter than their arithmetic.
constexpr int64_t kMostRowsInBlock = 24;

/// The one indirect index of a load.
std::optional<Sym> choiceIn(const Expr& load) {
  Shape found;
  for (const Sym& index : load->indices) {
    forEachLeaf(index, [&](const Sym& leaf) {
      if (indirectOperand(*leaf.asAtom()) && std::ranges::count(found, leaf) == 0) found.push_back(leaf);
    });
  }
  return found.size() == 1 && found[0].extent().isConstant() ? std::optional(found[0]) : std::nullopt;
}

}  // namespace

std::optional<Lowered> lowerGroupedMatmul(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const Lowered& left = lowering.operand("self");
  const Lowered& right = lowering.operand("other");
  if (!lowering.options.target.readsPanels || !computesInF32(meta.dtype) || meta.sizes.size() != 3 ||
      meta.sizes[1] != 1 || left.sizes().size() != 3 || left.sizes()[0] != meta.sizes[0] ||
      product(right.sizes()) == 0 || !right.element().isDirectLoad() ||
      !lowering.gathered.contains(right.element()->buffer))
    return std::nullopt;
  const Sym& rows = meta.sizes[0];
  const Shape at = makeAxes("g", {rows, left.sizes()[2], meta.sizes[2]});
  const Expr chosen = lowering.gathered.at(right.element()->buffer).at(right.at(at)->indices);
  const std::optional<Sym> choice = choiceIn(chosen);
  if (!choice || choice->extent() == 0 ||
      lowering.program.buffers[chosen->buffer].role != Buffer::Role::Weight)
    return std::nullopt;
  const Expr index = chosen->operands[*indirectOperand(*choice->asAtom())];
  const auto followsRow = [&](const Sym& value) { return dependsOn(value, at[0]); };
  if (chosen->operands.size() != 1 || dependsOn(index, at[1]) || dependsOn(index, at[2]) ||
      std::ranges::any_of(chosen->indices, followsRow))
    return std::nullopt;

  const Sym& weights = choice->extent();
  const int64_t block = std::clamp<int64_t>(estimate(rows) / weights.value(), 1, kMostRowsInBlock);
  const Sym blocks = ceilDiv(rows, block);
  const Lowered choices = lowering.contentsOf(lowering.compute(
      DType::I64, {rows}, [&](const Shape& i) { return substitute(index, Shape{at[0]}, i); }));
  const auto rowAt = [&](const Sym& which, const Sym& offset) {
    return min(which * block + offset, rows - 1);
  };
  const auto chooses = [&](const Sym& row, const Sym& weight) {
    return Expr::apply(ScalarOp::Eq, {choices.at({row}), Expr::index(weight)});
  };
  const Lowered wanted = lowering.reduce(DType::I32, {weights, blocks}, {block}, Combiner::Max,
                                         [&](const Shape& i, const Shape& r) {
                                           return Expr::cast(chooses(rowAt(i[1], r[0]), i[0]), DType::I32);
                                         });

  const Shape axes = makeAxes("i", {weights, blocks, block, meta.sizes[2]});
  const Shape serialAxes = makeAxes("r", {left.sizes()[2]});
  const Shape input = {rowAt(axes[1], axes[2]), 0, serialAxes[0]};
  Shape element = chosen->indices;
  for (Sym& each : element)
    each = substitute(each, Shape{*choice, at[1], at[2]}, Shape{axes[0], serialAxes[0], axes[3]});
  // One more row takes the results of other weights.
  const BufferId result = lowering.temporary(meta.dtype, {rows + 1, meta.sizes[2]});
  lowering.program.buffers[result].strides = contiguousStrides(lowering.program.buffers[result].sizes);
  const Expr place =
      Expr::apply(ScalarOp::Where, {chooses(input[0], axes[0]), Expr::index(input[0]), Expr::index(rows)});
  const Expr target = Expr::load(result, meta.dtype, {indirectIndex(0, rows + 1), axes[3]}, {place});
  Nest nest{Contraction{.left = {loaded(lowering, left).at(input)},
                        .right = {Expr::cast(lowering.program.load(chosen->buffer, element), DType::F32)},
                        .condition = Expr::cast(wanted.at({axes[0], axes[1]}), DType::Bool),
                        .conditionOdds = 0.5},
            axes,
            serialAxes,
            {{target, Expr::cast(Expr::reduced(DType::F32), meta.dtype)}}};
  if (!lowerEncoded(lowering, {nest, {&ingot::input(*lowering.node, "self"), 2, 2}, input}))
    lowering.add(std::move(nest));
  return Lowered(meta.sizes, [&](const Shape& i) { return lowering.program.load(result, {i[0], i[2]}); });
}

}  // namespace ingot::loop
