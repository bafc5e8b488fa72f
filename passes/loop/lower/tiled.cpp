#include "passes/loop/lower/tiled.h"

#include <algorithm>
#include <numeric>
#include "ir/primitives/primitive_rules.h"

namespace ingot::loop {

DType narrowestType(const Node& node) {
  if (isHalf(node.meta().dtype)) return node.meta().dtype;
  const auto primitive =
      node.kind == Node::Kind::CallFunction ? primitiveFromTarget(node.target) : std::nullopt;
  if (!primitive) return DType::F32;
  if (isView(*primitive) || primitive == Primitive::Gather ||
      (primitive == Primitive::Pad && argument(node, "value").toScalar().is(0)))
    return narrowestType(input(node, "self"));
  if (primitive == Primitive::Overwrite) {
    const Node& base = input(node, "self");
    const bool isZeros = base.target == targetOf(Primitive::Full) && argument(base, "value").toScalar().is(0);
    return isZeros ? narrowestType(input(node, "source")) : DType::F32;
  }
  if (primitive != Primitive::Map || toScalarOp(argument(node, "function")) != ScalarOp::Cast)
    return DType::F32;
  const Arg& source = argument(node, "operands").toList()[0];
  return source.is<Node*>() && isHalf(source.toNode()->meta().dtype) ? source.toNode()->meta().dtype
                                                                     : DType::F32;
}

DType Product::operandType() const {
  const DType type = narrowestType(*input.node);
  return other != nullptr && type == narrowestType(*other) ? type : DType::F32;
}

void layOutChannelsLast(Buffer& image) {
  Dims order(image.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  image.strides = stridesInOrder(image.sizes, order);
}

Lowered loaded(Lowering& lowering, const Lowered& value) {
  if (lowering.options.target.readsPanels) return lowering.inMemory(value, DType::F32);
  return withoutWidening(value.element()).isDirectLoad() ? value : lowering.inMemory(value, value.dtype());
}

Lowered packedOrLoaded(Lowering& lowering, const Lowered& value) {
  return lowering.options.target.readsPanels ? value : loaded(lowering, value);
}

std::pair<std::vector<Expr>, Format> inCommonFormat(const Lowering& lowering, std::vector<Expr> operands,
                                                    DType otherwise) {
  std::ranges::transform(operands, operands.begin(), withoutWidening);
  const bool agree =
      std::ranges::all_of(operands, [&](const Expr& each) { return each->dtype == operands[0]->dtype; });
  const DType dtype = agree && isHalf(operands[0]->dtype) && !lowering.options.target.readsPanels
                          ? operands[0]->dtype
                          : otherwise;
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
