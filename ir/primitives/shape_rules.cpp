#include "ir/primitives/shape_rules.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "ir/primitives/primitives.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// The value for ordinary sizes, which stands in where strides must be put in order.
int64_t typicalValue(const Sym& value) {
  if (value.isConstant()) return value.value();
  // Has many divisors, so that quotients of a size stay exact.
  constexpr int64_t kTypicalSize = 96;
  return substitute(value,
                    [&](const Atom& leaf) {
                      return Sym(std::max(leaf.range.min, std::min(kTypicalSize, leaf.range.max)));
                    })
      .value();
}

Dims typicalValues(const Shape& values) {
  Dims typical;
  for (const Sym& value : values) typical.push_back(std::abs(typicalValue(value)));
  return typical;
}

bool isEmpty(const Shape& sizes) { return std::ranges::find(sizes, Sym(0)) != sizes.end(); }

Dims broadcastStrides(const Shape& sizes, const TensorMeta& operand) {
  Dims strides = typicalValues(operand.strides);
  const size_t added = sizes.size() - strides.size();
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (operand.sizes[dim] == 1 && sizes[added + dim] != 1) strides[dim] = 0;
  }
  strides.insert(strides.begin(), added, 0);
  return strides;
}

/// Positive if dimension `a` belongs outside `b`, negative if inside, and zero if no operand tells.
int compareDims(const Dims& sizes, const std::vector<Dims>& operands, int64_t a, int64_t b) {
  for (const Dims& strides : operands) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

/// Neighbouring dimensions that step through the storage as one.
struct Run {
  Sym size;
  Sym stride;
};

/// Innermost first.
std::vector<Run> runsOf(const TensorMeta& meta) {
  std::vector<Run> runs;
  for (size_t dim = meta.sizes.size(); dim-- > 0;) {
    if (meta.sizes[dim] == 1) continue;
    if (!runs.empty() && meta.strides[dim] == runs.back().size * runs.back().stride) {
      runs.back().size *= meta.sizes[dim];
    } else {
      runs.push_back({.size = meta.sizes[dim], .stride = meta.strides[dim]});
    }
  }
  return runs;
}

/// Whether the last few of `sizes` hold exactly `count` elements, whatever the symbols are.
bool endsWithProduct(std::span<const Sym> sizes, const Sym& count) {
  Sym covered = 1;
  return std::any_of(sizes.rbegin(), sizes.rend(),
                     [&](const Sym& size) { return (covered *= size) == count; });
}

/// Whether different formulas may agree at all valid sizes, as `n` and `2 * (n // 2)` do, and not by chance.
bool mayAlwaysAgree(const Sym& a, const Sym& b) {
  if (exactDiv(a, b) || exactDiv(b, a)) return false;
  const Sym difference = a - b;
  return std::ranges::any_of(difference.terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const auto& factor) { return !factor->isLeaf(); });
  });
}

}  // namespace

void checkEqual(const Sym& a, const Sym& b, std::string_view what) {
  if (a == b) return;
  prim::check(isEqual(a, b), fmt::format("{} must be equal, but are {} and {}", what, a.str(), b.str()));
}

void checkSameSizes(const Shape& a, const Shape& b, std::string_view what) {
  if (a == b) return;
  const std::string message =
      fmt::format("{} must be equal, but are {} and {}", what, toString(a), toString(b));
  prim::check(a.size() == b.size() ? 1 : 0, message);
  for (size_t dim = 0; dim < a.size(); ++dim) prim::check(isEqual(a[dim], b[dim]), message);
}

Shape broadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape sizes = a.size() < b.size() ? b : a;
  const size_t added = sizes.size() - shorter.size();
  for (size_t dim = 0; dim < shorter.size(); ++dim) {
    Sym& size = sizes[added + dim];
    const Sym& other = shorter[dim];
    if (other == 1 || other == size) continue;
    if (size != 1) {
      prim::check(isEqual(size, other),
                  fmt::format("the sizes {} and {} do not broadcast together", toString(a), toString(b)));
    }
    if (size == 1 || other.isConstant()) size = other;
  }
  return sizes;
}

void checkBroadcastsTo(const Shape& from, const Shape& to) {
  const auto message = [&] {
    return fmt::format("the sizes {} do not broadcast to {}", toString(from), toString(to));
  };
  if (from.size() > to.size()) throw Error(message());
  for (size_t dim = 0; dim < from.size(); ++dim) {
    const Sym& wanted = to[to.size() - from.size() + dim];
    if (from[dim] != 1 && from[dim] != wanted) prim::check(isEqual(from[dim], wanted), message());
  }
}

bool canCast(DType from, DType to) {
  if (isComplex(from) || isComplex(to)) return isComplex(to);
  return to == DType::Bool ? from == DType::Bool : isFloat(to) || !isFloat(from);
}

Shape pointwiseStrides(const Shape& sizes, std::span<const TensorMeta> operands) {
  const auto isPlain = [&](const TensorMeta& operand) {
    return operand.sizes == sizes && operand.isContiguous();
  };
  if (std::ranges::all_of(operands, isPlain)) return contiguousStrides(sizes);

  const Dims typicalSizes = typicalValues(sizes);
  std::vector<Dims> strides;
  for (const TensorMeta& operand : operands) strides.push_back(broadcastStrides(sizes, operand));
  // Broadcasting leaves some pairs unordered, so the outcome depends on the algorithm. PyTorch's is an
  // insertion sort from the innermost dimension that steps over such pairs.
  Dims innerFirst(sizes.size());
  std::iota(innerFirst.rbegin(), innerFirst.rend(), 0);
  for (size_t next = 1; next < innerFirst.size(); ++next) {
    size_t moving = next;
    for (size_t earlier = next; earlier-- > 0;) {
      const int order = compareDims(typicalSizes, strides, innerFirst[earlier], innerFirst[moving]);
      if (order < 0) break;
      if (order > 0) std::swap(innerFirst[earlier], innerFirst[std::exchange(moving, earlier)]);
    }
  }
  std::ranges::reverse(innerFirst);
  return stridesInOrder(sizes, innerFirst);
}

std::optional<Shape> viewStrides(const TensorMeta& source, const Shape& sizes) {
  if (source.sizes == sizes) return source.strides;
  if (source.isContiguous() || isEmpty(sizes)) return contiguousStrides(sizes);
  Shape strides(sizes.size(), 1);
  size_t remaining = sizes.size();
  const std::vector<Run> runs = runsOf(source);
  for (const Run& run : runs) {
    const bool isLast = &run == &runs.back();
    const bool isExact = endsWithProduct(std::span(sizes).first(remaining), run.size);
    const int64_t wanted = typicalValue(run.size);
    Sym covered = 1;
    const auto needsMore = [&] {
      return isLast || (isExact ? covered != run.size : typicalValue(covered) < wanted);
    };
    while (remaining > 0 && (needsMore() || sizes[remaining - 1] == 1)) {
      --remaining;
      strides[remaining] = covered * run.stride;
      covered *= sizes[remaining];
    }
    if (!isLast && !isExact && (typicalValue(covered) != wanted || !mayAlwaysAgree(covered, run.size)))
      return std::nullopt;
  }
  return strides;
}

Dims strideOrder(const TensorMeta& meta) {
  const Dims strides = typicalValues(meta.strides);
  Dims order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(-strides[dim], dim); });
  return order;
}

bool isDense(const TensorMeta& meta) {
  return hasStrides(meta, stridesInOrder(meta.sizes, strideOrder(meta)));
}

bool mayOverlapItself(const TensorMeta& meta) {
  if (isEmpty(meta.sizes)) return false;
  const Dims sizes = typicalValues(meta.sizes);
  const Dims strides = typicalValues(meta.strides);
  const Dims order = strideOrder(meta);
  Sym reach = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t dim = order[i];
    if (sizes[dim] <= 1) continue;
    if (strides[dim] <= reach.value()) return true;
    reach += Sym(sizes[dim] - 1) * strides[dim];
  }
  return false;
}

bool hasStrides(const TensorMeta& meta, const Shape& strides) {
  if (strides.size() != meta.strides.size()) return false;
  if (isEmpty(meta.sizes)) return true;
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (meta.sizes[dim] != 1 && meta.strides[dim] != strides[dim]) return false;
  }
  return true;
}

}  // namespace ingot
