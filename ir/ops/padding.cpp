// Constant, reflecting, replicating and circular padding.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// One amount for each dimension; a negative one removes elements.
struct Margins {
  Shape before;
  Shape after;
};

/// `pairs` starts with the last dimension.
Margins marginsOf(const Tensor& x, const Shape& pairs) {
  const int64_t count = std::ssize(pairs) / 2;
  if (pairs.size() % 2 != 0 || count > x.rank()) {
    fail("padding {} must hold one pair for each padded dimension of sizes {}", toString(pairs),
         toString(x.sizes()));
  }
  Margins margins{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  for (int64_t i = 0; i < count; ++i) {
    margins.before[x.rank() - 1 - i] = pairs[2 * i];
    margins.after[x.rank() - 1 - i] = pairs[(2 * i) + 1];
  }
  return margins;
}

Tensor padConstant(const Tensor& self, const Shape& pairs, const Scalar& value) {
  const auto [before, after] = marginsOf(self, pairs);
  requireFits(value, self.dtype());
  return fresh(padOrCrop(self, before, after, value), suggestedFormat(self));
}

/// Maps positions, counted from the first original element, into a dimension of `size`.
using EdgeRule = Tensor (*)(const Tensor& position, const Sym& size, const Sym& before, const Sym& after);

Tensor reflect(const Tensor& position, const Sym& size, const Sym& before, const Sym& after) {
  require(isLess(max(before, after), size), "reflecting by {} and {} needs more than {} elements",
          before.str(), after.str(), size.str());
  return (size - 1) - abs((size - 1) - abs(position));
}

Tensor replicate(const Tensor& position, const Sym& size, const Sym& /*before*/, const Sym& /*after*/) {
  return clamp(position, 0, size - 1);
}

/// Wraps around what is left after cropping.
Tensor wrapAround(const Tensor& position, const Sym& size, const Sym& before, const Sym& after) {
  require(isLessEqual(max(before, after), size),
          "padding by {} and {} wraps around {} elements more than once", before.str(), after.str(),
          size.str());
  const Sym first = max(-before, 0);
  return ((position - first) % (size - first + min(after, 0))) + first;
}

template <EdgeRule kRule>
Tensor padFromEdges(const Tensor& self, const Shape& pairs) {
  const auto [before, after] = marginsOf(self, pairs);
  Tensors coordinates;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    const Sym& size = self.size(dim);
    Tensor position = arange(size + before[dim] + after[dim], self.device());
    if (before[dim] != 0 || after[dim] != 0)
      position = kRule(position - before[dim], size, before[dim], after[dim]);
    coordinates.push_back(along(position, dim, self.rank()));
  }
  return inFormat(prim::gather(self, coordinates, false),
                  kRule == wrapAround ? MemoryFormat::Contiguous : suggestedFormat(self));
}

Tensor pad(const Tensor& self, const Shape& pairs, const std::string& mode, std::optional<double> value) {
  if (mode == "constant") return padConstant(self, pairs, value.value_or(0));
  if (value.value_or(0) != 0) fail("padding mode '{}' takes no value", mode);
  if (mode == "reflect") return padFromEdges<reflect>(self, pairs);
  if (mode == "replicate") return padFromEdges<replicate>(self, pairs);
  if (mode == "circular") return padFromEdges<wrapAround>(self, pairs);
  fail("the padding mode must be constant, reflect, replicate or circular but is '{}'", mode);
}

}  // namespace

void addPaddingOperators(OperatorTable& table) {
  table.add("aten::pad(Tensor self, SymInt[] pad, str mode=\"constant\", float? value=None) -> Tensor", pad);
  table.add("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", padConstant);
  for (const int count : {1, 2, 3}) {
    const std::string rest =
        fmt::format("pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", count, 2 * count);
    table.add("aten::reflection_" + rest, padFromEdges<reflect>);
    table.add("aten::replication_" + rest, padFromEdges<replicate>);
  }
}

}  // namespace ingot::ops
