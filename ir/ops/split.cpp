// Operators that give a list of views.
#include <algorithm>

#include "ir/ops/families.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

Tensors splitWithSizes(const Tensor& self, const Shape& lengths, int64_t dim) {
  requireMinRank(self, 1);
  Sym total;
  for (const Sym& length : lengths) total += length;
  require(isEqual(total, self.size(dim)), "the parts {} must add up to dimension {} of sizes {}",
          toString(lengths), dim, toString(self.sizes()));
  Tensors parts;
  Sym start;
  for (const Sym& length : lengths) {
    parts.push_back(narrow(self, dim, start, length));
    start += length;
  }
  return parts;
}

/// `count` parts, of which only the last may be shorter than `length`.
Tensors splitInto(const Tensor& self, int64_t count, const Sym& length, int64_t dim) {
  Shape lengths(count, length);
  lengths.back() = self.size(dim) - ((count - 1) * length);
  return splitWithSizes(self, lengths, dim);
}

Tensors split(const Tensor& self, const Sym& length, int64_t dim) {
  requireMinRank(self, 1);
  const Sym& size = self.size(dim);
  if (size == 0) return splitInto(self, 1, length, dim);
  require(isLess(0, length), "the split size must be positive but is {}", length.str());
  const std::optional<Sym> exact = exactDiv(size, length);
  const Sym count = exact ? *exact : ceilDiv(size, length);
  if (!count.isConstant())
    fail("splitting {} elements by {} gives a varying number of tensors", size.str(), length.str());
  return splitInto(self, count.value(), length, dim);
}

Tensors splitInChunks(const Tensor& self, int64_t count, int64_t dim) {
  requireMinRank(self, 1);
  if (count <= 0) fail("the number of chunks must be positive but is {}", count);
  const Sym& size = self.size(dim);
  const Sym length = ceilDiv(size, count);
  if (size.isConstant() && size != 0) return split(self, length, dim);
  require(max(isEqual(size, 0), isLess((count - 1) * length, size)), "size {} must give {} chunks",
          size.str(), count);
  return splitInto(self, count, length, dim);
}

Tensors splitInSections(const Tensor& self, int64_t count, int64_t dim) {
  if (count <= 0) fail("the number of sections must be positive but is {}", count);
  Shape lengths;
  for (int64_t i = 0; i < count; ++i) lengths.push_back(floorDiv(self.size(dim) + (count - 1 - i), count));
  return splitWithSizes(self, lengths, dim);
}

Tensors splitAt(const Tensor& self, const Shape& indices, int64_t dim) {
  Tensors parts;
  Sym start;
  for (const Sym& end : joined(indices, {self.size(dim)})) {
    const SliceRange range = sliceRange(self.size(dim), start, end, 1);
    parts.push_back(narrow(self, dim, range.start, range.length));
    start = end;
  }
  return parts;
}

Tensors unbind(const Tensor& self, int64_t dim) {
  requireMinRank(self, 1);
  if (!self.size(dim).isConstant())
    fail("unbinding size {} gives a varying number of tensors", self.size(dim).str());
  Tensors parts;
  for (int64_t i = 0; i < self.size(dim).value(); ++i) parts.push_back(select(self, dim, i));
  return parts;
}

Tensors broadcastAll(Tensors tensors) {
  Shape sizes;
  for (const Tensor& x : tensors) sizes = broadcastShapes(sizes, x.sizes());
  for (Tensor& x : tensors) x = expanded(x, sizes);
  return tensors;
}

Tensors meshGrid(Tensors vectors, const std::string& indexing) {
  if (indexing != "ij" && indexing != "xy") fail("indexing must be 'ij' or 'xy' but is '{}'", indexing);
  const int64_t rank = std::ssize(vectors);
  for (int64_t i = 0; i < rank; ++i) {
    requireRank(withRank(vectors[i], 1), 1, "each tensor");
    vectors[i] = along(vectors[i], indexing == "xy" && rank > 1 && i < 2 ? 1 - i : i, rank);
  }
  return broadcastAll(std::move(vectors));
}

/// Splits along `kDim`, into equal sections or at the listed indices. `hsplit` also takes a vector.
template <int64_t kDim>
Tensors splitNumpy(const Tensor& self, const Arg& places) {
  const int64_t dim = kDim == 1 && self.rank() == 1 ? 0 : kDim;
  requireMinRank(self, dim + 1);
  return places.is<Arg::List>() ? splitAt(self, places.toShape(), dim)
                                : splitInSections(self, places.toInt(), dim);
}

}  // namespace

void addSplitOperators(OperatorTable& table) {
  table.add("aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]", split);
  table.add("aten::unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]", split);
  table.add("aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
            splitWithSizes);
  table.add("aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
            splitWithSizes);
  table.add("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]", splitInChunks);
  table.add("aten::unsafe_chunk(Tensor self, int chunks, int dim=0) -> Tensor[]", splitInChunks);
  table.add("aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]",
            splitInSections);
  table.add("aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]",
            splitAt);
  table.add("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", unbind);
  table.add("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcastAll);
  table.add("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", meshGrid);
  table.add("aten::meshgrid(Tensor[] tensors) -> Tensor[]",
            [](const Tensors& vectors) { return meshGrid(vectors, "ij"); });
  table.add("aten::vsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", splitNumpy<0>);
  table.add("aten::vsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", splitNumpy<0>);
  table.add("aten::hsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", splitNumpy<1>);
  table.add("aten::hsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", splitNumpy<1>);
  table.add("aten::dsplit.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", splitNumpy<2>);
  table.add("aten::dsplit.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", splitNumpy<2>);
}

}  // namespace ingot::ops
