#include "ir/dispatch/view_chain.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/storage_views.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

Dims nonUnitDims(const Shape& sizes) {
  Dims dims;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] != 1) dims.push_back(dim);
  }
  return dims;
}

/// Nothing for another dtype, and for a reshape that does more than add and remove dimensions of size 1.
std::optional<AffineMap> asAffine(const ViewStep& step, const Shape& source) {
  if (!step.primitive) return std::nullopt;
  if (step.primitive != Primitive::Reshape) return affineMapOf(*step.primitive, source, step.args);
  const Shape& sizes = step.meta.sizes;
  const Dims from = nonUnitDims(source);
  const Dims to = nonUnitDims(sizes);
  if (!std::ranges::equal(from, to, [&](int64_t a, int64_t b) { return source[a] == sizes[b]; }))
    return std::nullopt;
  AffineMap map{
      .sizes = sizes, .offsets = Shape(source.size()), .steps = Shape(sizes.size() * source.size())};
  for (size_t i = 0; i < from.size(); ++i) map.steps[to[i] * source.size() + from[i]] = 1;
  return map;
}

/// The view `second` of the view `first`.
AffineMap compose(const AffineMap& first, const AffineMap& second) {
  const size_t rank = first.offsets.size();
  const size_t middle = first.sizes.size();
  AffineMap map{.sizes = second.sizes, .offsets = first.offsets, .steps = Shape(second.sizes.size() * rank)};
  for (size_t m = 0; m < middle; ++m) {
    for (size_t dim = 0; dim < rank; ++dim) {
      const Sym& step = first.steps[m * rank + dim];
      map.offsets[dim] += second.offsets[m] * step;
      for (size_t r = 0; r < map.sizes.size(); ++r)
        map.steps[r * rank + dim] += second.steps[r * middle + m] * step;
    }
  }
  return map;
}

/// If the view only reorders all of its source, the order that puts its dimensions back.
std::optional<Dims> restoringOrder(const AffineMap& map, const Shape& source) {
  const size_t rank = source.size();
  const Dims moving = nonUnitDims(map.sizes);
  Dims origins(map.sizes.size());
  Shape covered(rank, 1);
  for (const int64_t r : moving) {
    const std::span steps = std::span(map.steps).subspan(r * rank, rank);
    const auto origin = std::ranges::find(steps, Sym(1));
    if (origin == steps.end() || std::ranges::count(steps, Sym(0)) != std::ssize(steps) - 1)
      return std::nullopt;
    origins[r] = origin - steps.begin();
    if (std::exchange(covered[origins[r]], map.sizes[r]) != 1) return std::nullopt;
  }
  if (covered != source || map.offsets != Shape(rank)) return std::nullopt;
  Dims sorted = moving;
  std::ranges::sort(sorted, {}, [&](int64_t r) { return origins[r]; });
  Dims order(map.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

Tensor reshaped(const Tensor& tensor, const Shape& sizes) {
  return tensor.sizes() == sizes ? tensor : prim::reshape(tensor, sizes);
}

Tensor permuted(const Tensor& tensor, const Dims& order) {
  return std::ranges::is_sorted(order) ? tensor : prim::permute(tensor, order);
}

/// A tensor of `sizes` whose view `map` holds `value`. The old contents are asked for only if some survive.
Tensor placed(const Tensor& value, const AffineMap& map, const Shape& sizes,
              const std::function<Tensor()>& old) {
  if (const auto order = restoringOrder(map, sizes)) return reshaped(permuted(value, *order), sizes);
  return prim::overwrite(old(), value, map);
}

/// `flat` after `value` is written to `view`. Their elements may differ in size, so it counts in the smaller.
Tensor overwriteStorage(const Tensor& flat, const TensorMeta& layout, const TensorMeta& view, Tensor value) {
  const DType unit = byteSize(view.dtype) < byteSize(layout.dtype) ? value.dtype() : flat.dtype();
  const int64_t parts = byteSize(view.dtype) / byteSize(unit);
  const Sym start = (view.offset * parts) - (layout.offset * (byteSize(layout.dtype) / byteSize(unit)));
  AffineMap map{.sizes = view.sizes, .offsets = {start}, .steps = view.strides};
  if (parts > 1) {
    for (Sym& step : map.steps) step *= parts;
    map.steps.emplace_back(1);
    map.sizes.emplace_back(1);
    value = reinterpreted(prim::reshape(value, map.sizes), unit);
    map.sizes = value.sizes();
  }
  return reinterpreted(prim::overwrite(reinterpreted(flat, unit), value, map), flat.dtype());
}

/// Works on storage positions, which is always right but hides the region's shape from later passes.
Tensor writeToStorage(const Tensor& base, const TensorMeta& layout, const TensorMeta& view,
                      const Tensor& value) {
  if (!isDense(layout)) {
    fail("cannot functionalize a write through overlapping views of {}, which has gaps", layout.str());
  }
  const Dims order = strideOrder(layout);
  const Tensor ordered = permuted(base, order);
  const Tensor flat = overwriteStorage(reshaped(ordered, {layout.numel()}), layout, view, value);
  Dims inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return permuted(reshaped(flat, ordered.sizes()), inverse);
}

/// Gives integers after any change of dtype. A bool or a NaN on the way would not keep its bits.
Tensor applySteps(Tensor base, std::span<const ViewChain::value_type> chain) {
  for (const auto& step : chain) {
    if (!step->primitive) {
      base = reinterpreted(base, bitsType(step->meta.dtype));
      continue;
    }
    Args args = step->args;
    args[0] = base;
    base = dispatch(*OperatorTable::builtin().find(targetOf(*step->primitive)), args).toTensor();
  }
  return base;
}

/// If the chain changes the dtype, `base` and `source` are integers.
Tensor undoSteps(const Tensor& base, const TensorMeta& layout, const ViewChain& chain, const Tensor& source) {
  const TensorMeta& written = chain.empty() ? layout : chain.back()->meta;
  // Consecutive affine views are undone at once. That needs one overwrite, and is right even where a view on
  // the way holds an element twice, whose other, stale place would otherwise be written back too.
  AffineMap map = identityMap(written.sizes);
  Tensor value = source;
  for (size_t count = chain.size(); count > 0; --count) {
    const ViewStep& step = *chain[count - 1];
    const TensorMeta& parent = count == 1 ? layout : chain[count - 2]->meta;
    if (const auto affine = asAffine(step, parent.sizes)) {
      map = compose(*affine, map);
      continue;
    }
    if (mayOverlapItself(step.meta)) return writeToStorage(base, layout, written, source);
    value =
        placed(value, map, step.meta.sizes, [&] { return applySteps(base, std::span(chain).first(count)); });
    value =
        step.primitive ? prim::reshape(value, parent.sizes) : reinterpreted(value, bitsType(parent.dtype));
    map = identityMap(parent.sizes);
  }
  return placed(value, map, layout.sizes, [&] { return base; });
}

}  // namespace

void extendChain(ViewChain& chain, ViewStep step) {
  constexpr size_t kLongestKept = 8;
  if (chain.size() >= kLongestKept) {
    const auto first = asAffine(*chain.back(), chain[chain.size() - 2]->meta.sizes);
    if (const auto second = asAffine(step, chain.back()->meta.sizes); first && second) {
      const AffineMap both = compose(*first, *second);
      step = {Primitive::Affine, {Arg(), both.sizes, both.offsets, both.steps}, std::move(step.meta)};
      chain.pop_back();
    }
  }
  chain.push_back(std::make_shared<const ViewStep>(std::move(step)));
}

Tensor applyViews(Tensor base, std::span<const ViewChain::value_type> chain) {
  return chain.empty() ? base : reinterpreted(applySteps(base, chain), chain.back()->meta.dtype);
}

Tensor writeThroughViews(const Tensor& base, const TensorMeta& layout, const ViewChain& chain, Tensor value) {
  if (value.numel() == 0) return base;
  if (std::ranges::all_of(chain, [](const auto& step) { return step->primitive.has_value(); }))
    return undoSteps(base, layout, chain, value);
  const auto bitsOf = [](const Tensor& x) { return reinterpreted(x, bitsType(x.dtype())); };
  return reinterpreted(undoSteps(bitsOf(base), layout, chain, bitsOf(value)), layout.dtype);
}

}  // namespace ingot
