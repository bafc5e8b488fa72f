#include "passes/loop/lower/tiled.h"

#include <algorithm>

namespace ingot::loop {

Lowered loaded(Lowering& lowering, const Lowered& value) {
  if (lowering.options.target.readsPanels) return lowering.inMemory(value, DType::F32);
  return withoutWidening(value.element()).isDirectLoad() ? value : lowering.inMemory(value, value.dtype());
}

Lowered packedOrLoaded(Lowering& lowering, const Lowered& value) {
  return lowering.options.target.readsPanels ? value : loaded(lowering, value);
}

std::pair<std::vector<Expr>, Format> inCommonFormat(const Lowering& lowering, std::vector<Expr> operands) {
  std::ranges::transform(operands, operands.begin(), withoutWidening);
  const bool agree =
      std::ranges::all_of(operands, [&](const Expr& each) { return each->dtype == operands[0]->dtype; });
  const DType dtype = agree && !lowering.options.target.readsPanels ? operands[0]->dtype : DType::F32;
  for (Expr& operand : operands) operand = Expr::cast(operand, dtype);
  return {operands, Format::of(dtype)};
}

Lowered addTiled(Lowering& lowering, Nest nest, const Shape& indices, const Expr& result) {
  const TensorMeta& meta = lowering.node->meta();
  const Expr target = nest.stores.empty()
                          ? lowering.program.load(lowering.temporary(meta.dtype, meta.sizes), indices)
                          : nest.stores.front().target;
  nest.stores = {{target, Expr::cast(result, meta.dtype)}};
  lowering.add(std::move(nest));
  return lowering.contentsOf(target->buffer);
}

}  // namespace ingot::loop
