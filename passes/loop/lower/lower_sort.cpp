// Sorting: keys become integers of the same order, and only the places that are read are put in order.
#include <algorithm>
#include "passes/loop/lower/lowering.h"

namespace ingot::loop {
namespace {

/// Both zeros are equal, and every NaN is the largest.
Expr orderedKey(const Expr& given) {
  using enum ScalarOp;
  const Expr value = toMathType(given);
  const DType type = byteSize(value->dtype) == 8 ? DType::I64 : DType::I32;
  if (!isFloat(value->dtype)) return Expr::cast(value, type);
  const Expr largest = identityOf(Combiner::Min, type);
  const Expr magnitude = Expr::apply(And, {Expr::bitcast(value, type), largest});
  const Expr isNegative = Expr::apply(Lt, {value, Expr::constant(0, value->dtype)});
  return Expr::apply(Where, {Expr::apply(Ne, {value, value}), largest,
                             Expr::apply(Where, {isNegative, Expr::apply(Neg, {magnitude}), magnitude})});
}

/// The start and the length of the one slice that every user takes, or else of the whole.
std::pair<Sym, Sym> placesRead(const Lowering& lowering, int64_t dim) {
  const auto users = lowering.users->of(*lowering.node);
  const auto takesSlice = [&](const Node* user) {
    return user->target == targetOf(Primitive::Slice) && user->args == users.front()->args &&
           argument(*user, "dim").toInt() == dim && argument(*user, "step").toSym() == 1;
  };
  if (users.empty() || !std::ranges::all_of(users, takesSlice)) return {0, lowering.node->meta().sizes[dim]};
  return {argument(*users.front(), "start").toSym(), argument(*users.front(), "length").toSym()};
}

}  // namespace

Lowered lowerSort(Lowering& lowering) {
  const Lowered& source = lowering.operand("self");
  const int64_t dim = lowering.argument("dim").toInt();
  const auto dimLast = [dim](Shape values) {
    std::rotate(values.begin() + dim, values.begin() + dim + 1, values.end());
    return values;
  };
  const auto rows = [&](DType dtype, int room) {
    Shape sizes = dimLast(source.sizes());
    sizes.back() *= room;
    const BufferId buffer = lowering.temporary(dtype, sizes);
    lowering.program.buffers[buffer].strides = contiguousStrides(sizes);
    return buffer;
  };
  const Shape axes = makeAxes("i", source.sizes());
  Expr key = orderedKey(source.at(axes));
  if (lowering.argument("descending").toBool()) key = Expr::apply(ScalarOp::Not, {key});
  const Expr stored = lowering.program.load(rows(key->dtype, 1), dimLast(axes));
  lowering.add({.axes = axes, .stores = {{stored, key}}});

  const BufferId positions = rows(DType::I64, Sort::kRoom);
  const auto [first, count] = placesRead(lowering, dim);
  Nest nest{Sort{stored, Expr::index(first), Expr::index(count)},
            dimLast(axes),
            {axes[dim]},
            {{lowering.program.load(positions, dimLast(axes)), Expr::reduced(DType::I64)}}};
  nest.axes.pop_back();
  lowering.add(std::move(nest));
  return {source.sizes(),
          [&](const Shape& indices) { return lowering.program.load(positions, dimLast(indices)); }};
}

}  // namespace ingot::loop
