#include "ir/ops/uncertain_copy.h"

#include <algorithm>

#include "ir/error.h"

namespace ingot::ops {
namespace {

/// The value of one symbol that makes one size 1.
struct Collapse {
  Sym size;
  std::string symbol;
  int64_t value = 0;
};

/// Bounds the combinations that are tried.
constexpr size_t kMostDynamicSizes = 6;
/// A size such as `n - 2` or `n // 4` is 1 within this distance of the symbol's minimum.
constexpr int64_t kSearchedValues = 64;

Sym withValues(const Sym& value, std::span<const Collapse> collapses) {
  return substitute(value, [&](const Atom& leaf) -> std::optional<Sym> {
    const auto found = std::ranges::find(collapses, leaf.name, &Collapse::symbol);
    return found == collapses.end() ? std::nullopt : std::optional<Sym>(found->value);
  });
}

std::optional<Collapse> findCollapse(const Sym& size) {
  std::optional<Collapse> found;
  forEachLeaf(size, [&](const Sym& leaf) {
    const Atom& symbol = *leaf.asAtom();
    const int64_t first = std::max<int64_t>(symbol.range.min, 1);
    for (int64_t step = 0; !found && step < kSearchedValues && step <= symbol.range.max - first; ++step) {
      const Collapse candidate{size, symbol.name, first + step};
      if (withValues(size, {&candidate, 1}) == 1) found = candidate;
    }
  });
  return found;
}

}  // namespace

Tensor guardingWrites(const Tensor& source, Tensor result, const AliasRule& aliases) {
  if (source.isNumber() || result.storage() == source.storage()) return result;
  std::vector<Collapse> collapses;
  for (const Sym& size : source.sizes()) {
    const auto collapse = findCollapse(size);
    if (collapse && collapses.size() < kMostDynamicSizes) collapses.push_back(*collapse);
  }
  for (unsigned subset = 1; subset < 1U << collapses.size(); ++subset) {
    std::vector<Collapse> chosen;
    Sym allOne = 1;
    for (size_t i = 0; i < collapses.size(); ++i) {
      if ((subset >> i & 1U) == 0) continue;
      chosen.push_back(collapses[i]);
      allOne = min(allOne, isEqual(collapses[i].size, 1));
    }
    TensorMeta meta = source.meta();
    Shape sizes = result.sizes();
    for (Shape* list : {&meta.sizes, &meta.strides, &sizes}) {
      for (Sym& item : *list) item = withValues(item, chosen);
    }
    if (!aliases(meta, sizes)) continue;
    const Guard guard{
        1 - allOne,
        fmt::format("at a size of 1, a reshape or contiguous() of sizes {} is a view rather than a copy, "
                    "which a later write would show; use clone(), or export that size by itself",
                    toString(source.sizes()))};
    source.storage()->guardsOnWrite.push_back(guard);
    result.storage()->guardsOnWrite.push_back(guard);
  }
  return result;
}

}  // namespace ingot::ops
