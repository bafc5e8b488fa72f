// Joining, repeating and reordering whole dimensions.
#include <algorithm>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor concatenate(Tensors tensors, int64_t dim) {
  const DType type = resultType(tensors);
  const MemoryFormat first = suggestedFormat(tensors[0]);
  const bool agree =
      std::ranges::all_of(tensors, [&](const Tensor& x) { return suggestedFormat(x) == first; });
  const Device device = tensors[0].device();
  // An empty vector joins with tensors of any shape.
  std::erase_if(tensors, [](const Tensor& x) { return x.sizes() == Shape{0}; });
  if (tensors.empty()) return prim::full({0}, 0, type, device);
  for (Tensor& x : tensors) {
    requireMinRank(x, 1, "each tensor");
    x = convert(x, type);
  }
  return inFormat(prim::concat(tensors, wrapDim(dim, tensors[0].rank())),
                  agree ? first : MemoryFormat::Contiguous);
}

Tensor stackAlong(Tensors tensors, int64_t dim) {
  for (const Tensor& x : tensors) requireSizes(x, tensors[0].sizes(), "each tensor");
  for (Tensor& x : tensors) x = unsqueeze(x, dim);
  return concatenate(std::move(tensors), dim);
}

Tensor stackRows(Tensors tensors) {
  for (Tensor& x : tensors) x = withRank(x, 2);
  return concatenate(std::move(tensors), 0);
}

Tensor stackSideways(Tensors tensors) {
  for (Tensor& x : tensors) x = withRank(x, 1);
  return concatenate(tensors, !tensors.empty() && tensors[0].rank() == 1 ? 0 : 1);
}

Tensor stackColumns(Tensors tensors) {
  for (Tensor& x : tensors) x = x.rank() < 2 ? along(x, 0, 2) : x;
  return concatenate(std::move(tensors), 1);
}

Tensor stackDepthwise(Tensors tensors) {
  for (Tensor& x : tensors) x = x.rank() < 3 ? unsqueeze(withRank(x, 2), 2) : x;
  return concatenate(std::move(tensors), 2);
}

Tensor repeat(const Tensor& self, const Shape& counts) {
  const int64_t rank = std::ssize(counts);
  if (rank < self.rank())
    fail("the repeats {} are fewer than the dimensions of sizes {}", toString(counts),
         toString(self.sizes()));
  const Tensor x = withRank(self, rank);
  Shape single;
  Shape repeated;
  Shape merged;
  for (int64_t dim = 0; dim < rank; ++dim) {
    single = joined(single, {1, x.size(dim)});
    repeated = joined(repeated, {counts[dim], x.size(dim)});
    merged.push_back(counts[dim] * x.size(dim));
  }
  return reshaped(fresh(expanded(reshaped(x, single), repeated), MemoryFormat::Contiguous), merged);
}

Tensor tile(const Tensor& self, const Shape& counts) {
  return repeat(self, joined(Shape(std::max<int64_t>(self.rank() - std::ssize(counts), 0), 1), counts));
}

Tensor repeatEach(const Tensor& self, const Sym& count, std::optional<int64_t> wanted,
                  Ignored /*outputSize*/) {
  const Tensor x = wanted ? self : flatten(self);
  const int64_t dim = wrapDim(wanted.value_or(0), x.rank());
  const Tensor column = unsqueeze(x, dim + 1);
  const Tensor copies =
      fresh(expanded(column, replaced(column.sizes(), dim + 1, count)), MemoryFormat::Contiguous);
  return flatten(copies, dim, dim + 1);
}

Tensor reverse(const Tensor& self, const Dims& dims) {
  Tensor result = self;
  for (const int64_t dim : wrapDims(dims, self.rank())) {
    if (self.rank() > 0 && self.numel() != 0)
      result = prim::slice(result, dim, self.size(dim) - 1, self.size(dim), -1);
  }
  return prim::copy(result, stridesLike(self));
}

Tensor rollOne(const Tensor& x, const Sym& shift, int64_t dim) {
  const Sym& size = x.size(dim);
  const Sym moved = mod(shift, max(size, 1));
  return cat({narrow(x, dim, size - moved, moved), narrow(x, dim, 0, size - moved)}, dim);
}

Tensor roll(const Tensor& self, const Shape& shifts, const Dims& dims) {
  if (shifts.size() != std::max<size_t>(dims.size(), 1))
    fail("got {} shifts for {} dimensions", shifts.size(), dims.size());
  if (self.numel() == 0) return fresh(self);
  if (dims.empty()) return reshaped(rollOne(flatten(self), shifts[0], 0), self.sizes());
  Tensor result = self;
  for (size_t i = 0; i < dims.size(); ++i) result = rollOne(result, shifts[i], dims[i]);
  return result;
}

Tensor rotate(const Tensor& self, int64_t turns, const Dims& plane) {
  if (plane.size() != 2) fail("a rotation needs 2 dimensions but got {}", plane.size());
  const Dims dims = wrapDims(plane, self.rank());
  switch (((turns % 4) + 4) % 4) {
    case 1: return transpose(reverse(self, {dims[1]}), dims[0], dims[1]);
    case 2: return reverse(self, dims);
    case 3: return transpose(reverse(self, {dims[0]}), dims[0], dims[1]);
    default: return fresh(self, MemoryFormat::Contiguous);
  }
}

/// Splits each image of `self` into `parts`, reorders those, and merges them into `merged`.
Tensor shuffle(const Tensor& self, const Shape& parts, const Dims& order, const Shape& merged) {
  const Shape batch = leadingSizes(self, self.rank() - std::ssize(merged));
  Dims dims = dimRange(0, std::ssize(batch));
  for (const int64_t dim : order) dims.push_back(std::ssize(batch) + dim);
  const Tensor moved = permute(reshape(self, joined(batch, parts)), dims);
  return inFormat(reshaped(fresh(moved, MemoryFormat::Contiguous), joined(batch, merged)),
                  suggestedFormat(self));
}

Sym divided(const Sym& size, const Sym& factor) {
  require(isLess(0, factor), "the factor must be positive but is {}", factor.str());
  require(isEqual(mod(size, factor), 0), "size {} must be a multiple of {}", size.str(), factor.str());
  return floorDiv(size, factor);
}

Tensor pixelShuffle(const Tensor& x, const Sym& factor) {
  requireMinRank(x, 3);
  const Sym channels = divided(x.size(-3), factor * factor);
  return shuffle(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 3, 1, 4, 2},
                 {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Tensor pixelUnshuffle(const Tensor& x, const Sym& factor) {
  requireMinRank(x, 3);
  const Sym height = divided(x.size(-2), factor);
  const Sym width = divided(x.size(-1), factor);
  return shuffle(x, {x.size(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                 {x.size(-3) * factor * factor, height, width});
}

Tensor channelShuffle(const Tensor& x, const Sym& groups) {
  requireMinRank(x, 3);
  return shuffle(x, {groups, divided(x.size(1), groups), product(trailingSizes(x, x.rank() - 2))}, {1, 0, 2},
                 trailingSizes(x, x.rank() - 1));
}

/// Repeats each position as often as `counts` says.
Tensor repeatedPositions(const Tensor& counts, std::optional<Sym> total) {
  if (!total) total = prim::readSize(sum(maximum(counts, 0)));
  requireRank(counts, 1, "the repeats");
  prim::assertTrue(eq(sum(counts), *total) & eq(sum(lt(counts, 0)), 0),
                   "the repeats must not be negative, and must add up to output_size");
  const Tensor positions =
      call("aten.bucketize.Tensor", {arange(*total, counts.device()), cumsum(counts, 0)}, {{"right", true}})
          .toTensor();
  return convert(positions, counts.dtype());
}

Tensor repeatByCounts(const Tensor& self, const Tensor& counts, std::optional<int64_t> wanted,
                      const std::optional<Sym>& total) {
  const Tensor x = wanted ? self : flatten(self);
  const int64_t dim = wanted.value_or(0);
  return indexSelect(x, dim, repeatedPositions(expanded(withRank(counts, 1), {x.size(dim)}), total));
}

Tensor cartesianProduct(const Tensors& vectors) {
  if (vectors.empty()) fail("expected at least one tensor");
  Shape sizes;
  for (const Tensor& vector : vectors) {
    requireRank(vector, 1, "each tensor");
    sizes.push_back(vector.size(0));
  }
  if (vectors.size() == 1) return vectors[0];
  Tensors columns;
  for (const Tensor& vector : vectors)
    columns.push_back(flatten(expanded(along(vector, std::ssize(columns), std::ssize(sizes)), sizes)));
  return stack(columns, 1);
}

}  // namespace

void addJoinOperators(OperatorTable& table) {
  table.add("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", concatenate).out();
  table.add("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", stackAlong).out();
  table.add("aten::vstack(Tensor[] tensors) -> Tensor", stackRows);
  table.add("aten::hstack(Tensor[] tensors) -> Tensor", stackSideways);
  table.add("aten::column_stack(Tensor[] tensors) -> Tensor", stackColumns);
  table.add("aten::dstack(Tensor[] tensors) -> Tensor", stackDepthwise);
  table.add("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", repeat);
  table.add("aten::tile(Tensor self, SymInt[] dims) -> Tensor", tile);
  table.add(
      "aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? "
      "output_size=None) -> Tensor",
      repeatEach);
  table.add("aten::flip(Tensor self, int[] dims) -> Tensor", reverse);
  addUnary(table, "flipud", [](const Tensor& x) { return reverse(x, {0}); });
  addUnary(table, "fliplr", [](const Tensor& x) { return reverse(x, {1}); });
  table.add("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", roll);
  table.add("aten::rot90(Tensor self, int k=1, int[] dims=[0,1]) -> Tensor", rotate);
  table.add("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixelShuffle);
  table.add("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", pixelUnshuffle);
  table.add("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", channelShuffle);
  table.add("aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
            repeatedPositions);
  table.add(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? "
      "output_size=None) -> Tensor",
      repeatByCounts);
  table.add("aten::cartesian_prod(Tensor[] tensors) -> Tensor", cartesianProduct);
}

}  // namespace ingot::ops
