// Operators whose results have sizes that depend on data, or are numbers.
#include "ir/ops/data_dependent.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

constexpr int64_t kWordBits = 32;

Tensor shiftedRight(const Tensor& bits, const Tensor& count) {
  return call("aten.bitwise_right_shift.Tensor", {bits, count}).toTensor();
}

/// The position in each word of the set bit that has `rank` set bits below it.
Tensor findSetBit(const Tensor& words, Tensor rank) {
  // Entry k holds the number of set bits in each field of 2^k bits.
  Tensors counts = {words};
  for (const int64_t lowHalves : {0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff}) {
    const Tensor highHalves = shiftedRight(counts.back(), 1 << (counts.size() - 1));
    counts.push_back((counts.back() & lowHalves) + (highHalves & lowHalves));
  }
  Tensor position = prim::full(words.sizes(), 0, DType::I32, words.device());
  for (int64_t width = kWordBits / 2; width > 0; width /= 2) {
    const Tensor below = shiftedRight(counts.back(), position) & ((1 << width) - 1);
    counts.pop_back();
    position = where(lt(rank, below), position, position + width);
    rank = where(lt(rank, below), rank, rank - below);
  }
  return position;
}

/// The row-major positions of the elements that are not zero. They are packed into words, so that the passes
/// that cannot use vectors or threads go over words and results.
Tensor nonzeroPositions(const Tensor& self) {
  const Device& device = self.device();
  if (self.numel() == 0) return prim::iota(0, device);
  const Tensor chosen = flatten(convert(self, DType::Bool));
  const Sym count = prim::readSize(sum(chosen), {.min = 0, .max = bounds(self.numel()).max});
  const Sym wordCount = ceilDiv(self.numel(), kWordBits);
  const Tensor padded = prim::pad(chosen, {0}, {(wordCount * kWordBits) - self.numel()}, false);
  const Tensor bits = convert(reshaped(padded, {wordCount, kWordBits}), DType::I32);
  const Tensor shifts = convert(prim::iota(kWordBits, device), DType::I32);
  const auto rowSums = [](const Tensor& x) { return flatten(prim::reduce(x, Combiner::Sum, {1})); };
  const Tensor words = rowSums(call("aten.bitwise_left_shift.Tensor", {bits, shifts}).toTensor());
  const Tensor counts = convert(rowSums(bits), DType::I64);
  const Tensor starts = prim::scan(counts, Combiner::Sum, 0) - counts;
  // An empty word goes to the place of the next one, which replaces it, or to one extra place.
  const Tensor marks = prim::scatter(prim::full({count + 1}, 0, DType::I64, device), {starts},
                                     prim::iota(wordCount, device), Combiner::Max, false);
  const Tensor word = prim::scan(prim::slice(marks, 0, 0, count), Combiner::Max, 0);
  const Tensor rank = convert(prim::iota(count, device) - prim::gather(starts, {word}, false), DType::I32);
  return (word * kWordBits) + findSetBit(prim::gather(words, {word}, false), rank);
}

Tensor nonzero(const Tensor& self) {
  if (self.rank() == 0) return prim::full({nonzeroPositions(self).size(0), 0}, 0, DType::I64, self.device());
  return transpose(stack(nonzeroCoordinates(self)), 0, 1);
}

Tensor maskedSelect(const Tensor& self, const Tensor& mask) {
  if (mask.dtype() != DType::Bool) fail("the mask must be bool but is {}", torchName(mask.dtype()));
  const Shape sizes = broadcastShapes(self.sizes(), mask.sizes());
  return prim::gather(flatten(expanded(self, sizes)), {nonzeroPositions(expanded(mask, sizes))}, false);
}

/// A float stays in a tensor, which `callNode` lets other operators take as a number.
Arg item(const Tensor& self) {
  require(isEqual(self.numel(), 1), "a tensor of sizes {} is not one number", toString(self.sizes()));
  if (isFloat(self.dtype())) return fresh(reshaped(convert(self, DType::F64), {}));
  return prim::readSize(self, self.dtype() == DType::Bool ? Range{.min = 0, .max = 1} : Range());
}

/// The positions that sort the rows of a matrix as words in a dictionary.
Tensor dictionaryOrder(const Tensor& rows) {
  Tensor order = prim::iota(rows.size(0), rows.device());
  for (int64_t column = rows.size(1).value(); column-- > 0;)
    order = indexSelect(order, 0, prim::sort(indexSelect(select(rows, 1, column), 0, order), 0, false));
  return order;
}

/// The distinct slices, each slice's number among them, and how often each occurs. Unless it `sorts`, only
/// neighbours are merged. Without `dim` the slices are the elements.
Tensors distinct(const Tensor& self, std::optional<int64_t> dim, bool sorts, bool withInverse,
                 bool withCounts) {
  const Tensor slices = dim ? moveDim(withRank(self, 1), *dim, 0) : flatten(self);
  const Sym& count = slices.size(0);
  const Tensor rows = reshaped(slices, {count, product(trailingSizes(slices, slices.rank() - 1))});
  const Tensor places = prim::iota(count, self.device());
  const Tensor order = sorts ? dictionaryOrder(rows) : places;
  const Tensor ordered = indexSelect(rows, 0, order);
  const Tensor starts =
      eq(places, 0) | gt(sum(ne(ordered, indexSelect(ordered, 0, maximum(places - 1, 0))), {1}), 0);
  const Tensor firsts = nonzeroPositions(starts);
  Tensors results = {indexSelect(slices, 0, indexSelect(order, 0, firsts)), {}, {}};
  if (dim) results[0] = inFormat(moveDim(results[0], 0, *dim));
  if (withInverse || dim) {
    results[1] = prim::scatter(places, {order}, cumsum(starts, 0) - 1, std::nullopt, false);
    if (!dim) results[1] = reshaped(results[1], self.sizes());
  }
  if (withCounts || dim)
    results[2] = prim::slice(prim::pad(firsts, {0}, {1}, count), 0, 1, firsts.size(0)) - firsts;
  return results;
}

Tensor countValues(const Tensor& self, const Tensor& weights, const Sym& least) {
  requireRank(self, 1);
  if (!isInteger(self.dtype())) fail("the input must be integers but is {}", torchName(self.dtype()));
  const Tensor values = convert(self, DType::I64);
  const Tensor largest = amax(provenLess(0, values.size(0)) ? values : prim::pad(values, {0}, {1}, -1));
  const Sym bins = prim::readSize(maximum(largest + 1, least));
  DType type = DType::I64;
  if (weights.defined()) type = weights.dtype() == DType::F32 ? DType::F32 : DType::F64;
  return prim::scatter(prim::full({bins}, 0, type, self.device()), {values},
                       expanded(convert(weights.defined() ? weights : 1, type), self.sizes()), Combiner::Sum,
                       false);
}

void addDistinct(OperatorTable& table) {
  table.add("aten::_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
            [](const Tensor& x, Ignored /*sorted*/, bool inverse) {
              const Tensors all = distinct(x, std::nullopt, true, inverse, false);
              return Tensors{all[0], all[1]};
            });
  table.add(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> "
      "(Tensor, Tensor, Tensor)",
      [](const Tensor& x, Ignored /*sorted*/, bool inverse, bool counts) {
        return distinct(x, std::nullopt, true, inverse, counts);
      });
  table.add(
      "aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool "
      "return_counts=False) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, int64_t dim, Ignored /*sorted*/, bool inverse, bool counts) {
        return distinct(x, dim, true, inverse, counts);
      });
  table.add(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? "
      "dim=None) -> (Tensor, Tensor, Tensor)",
      [](const Tensor& x, bool inverse, bool counts, std::optional<int64_t> dim) {
        return distinct(x, dim, false, inverse, counts);
      });
}

}  // namespace

Tensors nonzeroCoordinates(const Tensor& self) {
  Tensors coordinates(std::max<int64_t>(self.rank(), 1), nonzeroPositions(self));
  for (int64_t dim = self.rank() - 1; dim > 0; --dim) {
    const Sym size = max(self.size(dim), 1);
    coordinates[dim - 1] = prim::map(ScalarOp::Div, {coordinates[dim], size}, DType::I64);
    coordinates[dim] = coordinates[dim] - (coordinates[dim - 1] * size);
  }
  return coordinates;
}

void addDataDependentOperators(OperatorTable& table) {
  table.add("aten::item(Tensor self) -> Scalar", item);
  table.add("aten::_local_scalar_dense(Tensor self) -> Scalar", item);
  addUnary(table, "nonzero", nonzero);
  addUnary(table, "argwhere", nonzero);
  table.add("aten::nonzero_numpy(Tensor self) -> Tensor[]", nonzeroCoordinates);
  table.add("aten::where(Tensor condition) -> Tensor[]", nonzeroCoordinates);
  table.add("aten::masked_select(Tensor self, Tensor mask) -> Tensor", maskedSelect);
  table.add("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor", countValues);
  addDistinct(table);
}

}  // namespace ingot::ops
