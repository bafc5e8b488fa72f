// The primitives that move elements without computing.
#include <algorithm>

#include "ir/support/error.h"
#include "passes/loop/analysis/index_growth.h"
#include "passes/loop/lower/lowering.h"

namespace ingot::loop {
namespace {

Shape applyMap(const AffineMap& map, const Shape& indices) {
  Shape source = map.offsets;
  for (size_t r = 0; r < indices.size(); ++r) {
    for (size_t d = 0; d < source.size(); ++d) source[d] += indices[r] * map.steps[r * source.size() + d];
  }
  return source;
}

/// Reshapes each run of dimensions with equal products by itself, which keeps the others' indices plain.
Shape reshapeIndices(const Shape& indices, const Shape& from, const Shape& to) {
  Shape source;
  size_t fromStart = 0;
  size_t toStart = 0;
  while (fromStart < from.size()) {
    size_t fromEnd = fromStart + 1;
    size_t toEnd = toStart;
    Sym fromCount = from[fromStart];
    Sym toCount = 1;
    while (fromCount != toCount && (fromEnd < from.size() || toEnd < to.size())) {
      if (fromEnd < from.size() && (toEnd == to.size() || estimate(fromCount) < estimate(toCount))) {
        fromCount *= from[fromEnd++];
      } else {
        toCount *= to[toEnd++];
      }
    }
    const Sym position = flatten({indices.begin() + toStart, indices.begin() + toEnd},
                                 {to.begin() + toStart, to.begin() + toEnd});
    const Shape part = unflatten(position, {from.begin() + fromStart, from.begin() + fromEnd});
    source.insert(source.end(), part.begin(), part.end());
    fromStart = fromEnd;
    toStart = toEnd;
  }
  return source;
}

/// Stores `source` into the part of `buffer` that starts at `corner`.
void place(Lowering& lowering, BufferId buffer, const Shape& corner, const Lowered& source) {
  lowering.program.buffers[buffer].hasDisjointParts = true;
  lowering.addStore(source.sizes(), [&](const Shape& axes) {
    Shape indices = corner;
    for (size_t dim = 0; dim < axes.size(); ++dim) indices[dim] += axes[dim];
    return Store{lowering.program.load(buffer, indices), source.at(axes)};
  });
}

/// The element of `source`, which is in memory, that a gather or a scatter names at `point`.
Expr indexedElement(Lowering& lowering, const Lowered& source, const Shape& point, bool wrap) {
  Shape indices;
  std::vector<Expr> indirect;
  for (const Arg& arg : lowering.argument("indices").toList()) {
    const size_t dim = indices.size();
    const Sym& size = source.sizes()[dim];
    const int fault = lowering.fault(
        fmt::format("index {{value}} is out of range for dimension {} of size {{limit}}", dim));
    indirect.push_back(Expr::checked(lowering.valueOf(arg).at(point), size, wrap, fault));
    indices.push_back(indirectIndex(dim, size));
    // A failed check goes on with index 0, which an empty dimension does not have.
    const Sym usable = max(isLessEqual(1, size), isEqual(countOf(point), 0));
    if (usable != 1) {
      lowering.program.guards.push_back(
          {usable, fmt::format("node {}: an empty dimension cannot be indexed", lowering.node->name)});
    }
  }
  const Expr element = source.at(indices);
  return Expr::load(element->buffer, element->dtype, element->indices, indirect);
}

/// Adds a nest that changes part of a buffer. An axis is parallel if it alone decides one of the indices;
/// along the others, elements may collide and order matters.
void addUpdate(Lowering& lowering, const Shape& axes, const Store& store) {
  Nest nest{.stores = {store}};
  for (const Sym& axis : axes) {
    const bool separates = std::ranges::any_of(store.target->indices, [&](const Sym& index) {
      const auto step = coefficientOf(index, axis);
      if (!step || (bounds(*step).min <= 0 && bounds(*step).max >= 0)) return false;
      bool alone = true;
      forEachLeaf(index, [&](const Sym& leaf) {
        alone = alone && (leaf == axis || leaf.asAtom()->kind == Atom::Kind::Symbol || leaf.extent() == 1);
      });
      return alone;
    });
    (separates || axis.extent() == 1 ? nest.axes : nest.serialAxes).push_back(axis);
  }
  const auto readsTarget = [&](const Expr& load) { return load->buffer == store.target->buffer; };
  if (!nest.serialAxes.empty() || std::ranges::any_of(nest.reads(), readsTarget)) nest.form = Update{};
  lowering.add(std::move(nest));
}

}  // namespace

Lowered lowerView(Lowering& lowering, Primitive view) {
  Lowered source = lowering.operand("self");
  const Shape& sizes = lowering.node->meta().sizes;
  return {sizes, [&](const Shape& indices) {
            if (product(sizes) == 0) return Expr::constant(0, source.dtype());
            const Shape read =
                view == Primitive::Reshape
                    ? reshapeIndices(indices, source.sizes(), sizes)
                    : applyMap(affineMapOf(view, source.sizes(), lowering.node->args), indices);
            if (!composesWith(source.element(), read)) source = lowering.contentsOf(lowering.copy(source));
            return source.at(read);
          }};
}

Lowered lowerPad(Lowering& lowering) {
  const Lowered& given = lowering.operand("self");
  const Shape before = lowering.argument("before").toShape();
  const Shape after = lowering.argument("after").toShape();
  const Scalar fill = lowering.argument("value").toScalar();
  Shape sizes = given.sizes();
  for (size_t dim = 0; dim < sizes.size(); ++dim) sizes[dim] += before[dim] + after[dim];
  if (sizes == given.sizes()) return given;
  // Tensor cores multiply half values as they are stored.
  const bool staysNarrow = !lowering.options.target.readsPanels && fill.is(0);
  const Lowered source(given.sizes(), [&](const Shape& indices) {
    return staysNarrow ? withoutWidening(given.at(indices)) : given.at(indices);
  });
  const BufferId buffer = lowering.temporary(source.dtype(), sizes);
  // The interior comes first, so that it can move up into the nest that produces it.
  place(lowering, buffer, before, source);
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const auto fillBorder = [&](const Sym& start, const Sym& width, int64_t sides) {
      Shape extents = sizes;
      extents[dim] = width;
      extents.insert(extents.begin(), sides);
      lowering.addStore(extents, [&](const Shape& axes) {
        Shape indices(axes.begin() + 1, axes.end());
        indices[dim] += start + axes[0] * (sizes[dim] - width);
        return Store{lowering.program.load(buffer, indices), Expr::constant(fill, source.dtype())};
      });
    };
    const bool symmetric = before[dim] == after[dim];
    fillBorder(0, before[dim], symmetric ? 2 : 1);
    if (!symmetric) fillBorder(sizes[dim] - after[dim], after[dim], 1);
  }
  return {sizes, [&](const Shape& indices) {
            return Expr::cast(lowering.program.load(buffer, indices), given.dtype());
          }};
}

Lowered lowerConcat(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const int64_t dim = lowering.argument("dim").toInt();
  const BufferId buffer = lowering.temporary(meta.dtype, meta.sizes);
  Shape corner(meta.sizes.size());
  for (const Arg& arg : lowering.argument("tensors").toList()) {
    place(lowering, buffer, corner, lowering.valueOf(arg));
    corner[dim] += lowering.valueOf(arg).sizes()[dim];
  }
  return lowering.contentsOf(buffer);
}

Lowered lowerOverwrite(Lowering& lowering) {
  const BufferId buffer = lowering.copy(lowering.operand("self"));
  const Lowered& source = lowering.operand("source");
  const AffineMap map{source.sizes(), lowering.argument("offsets").toShape(),
                      lowering.argument("steps").toShape()};
  const Shape axes = makeAxes("i", source.sizes());
  addUpdate(lowering, axes, {lowering.program.load(buffer, applyMap(map, axes)), source.at(axes)});
  return lowering.contentsOf(buffer);
}

Lowered lowerGather(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const Lowered& given = lowering.operand("self");
  // Only the chosen elements of a half weight are widened.
  const Lowered narrow(given.sizes(),
                       [&](const Shape& indices) { return withoutWidening(given.at(indices)); });
  const Lowered source = narrow.element().isDirectLoad() ? narrow : lowering.inMemory(given, meta.dtype);
  if (const Tensor& data = lowering.program.buffers[source.element()->buffer].data;
      data.defined() && data.rank() == 2)
    lowering.gatheredWeights.insert(data.storage().get());
  Lowered chosen;
  const BufferId buffer = lowering.compute(meta.dtype, meta.sizes, [&](const Shape& point) {
    const Expr element = indexedElement(lowering, source, point, lowering.argument("wrap").toBool());
    chosen = Lowered(meta.sizes, [&](const Shape& indices) { return substitute(element, point, indices); });
    return element;
  });
  lowering.gathered.emplace(buffer, std::move(chosen));
  return lowering.contentsOf(buffer);
}

Lowered lowerScatter(Lowering& lowering) {
  const Arg& combiner = lowering.argument("combiner");
  const Lowered& self = lowering.operand("self");
  const Lowered& source = lowering.operand("source");
  const auto converted = [&](const Lowered& value, DType dtype) {
    return lowering.contentsOf(
        lowering.compute(dtype, value.sizes(), [&](const Shape& indices) { return value.at(indices); }));
  };
  const auto op =
      combiner.isNone() ? std::nullopt : std::optional(combiningOp(*combinerFromName(combiner.toString())));
  // A total that is rounded to a half type at each step stops growing: in bf16, 256 + 1 is 256.
  const bool accumulates = (op == ScalarOp::Add || op == ScalarOp::Mul) && product(source.sizes()) != 1;
  const Lowered result = converted(self, accumulates ? mathType(self.dtype()) : self.dtype());
  const Shape axes = makeAxes("i", source.sizes());
  Store store{indexedElement(lowering, result, axes, lowering.argument("wrap").toBool()), source.at(axes)};
  if (op)
    store.value =
        Expr::cast(Expr::apply(*op, {toMathType(store.target), toMathType(store.value)}), result.dtype());
  addUpdate(lowering, axes, store);
  return result.dtype() == self.dtype() ? result : converted(result, self.dtype());
}

}  // namespace ingot::loop
