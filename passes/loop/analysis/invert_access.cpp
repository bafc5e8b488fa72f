#include "passes/loop/analysis/invert_access.h"

#include <algorithm>

namespace ingot::loop {

std::optional<Shape> invertAccess(const Expr& load, const Shape& axes, const Buffer& buffer,
                                  const Shape& indices) {
  Shape values(axes.size());
  std::vector<bool> solved(axes.size());
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    // The index must count in a mixed radix, whose digits are axes.
    Sym rest = load->indices[dim];
    Sym weight = 1;
    Sym remaining = indices[dim];
    while (rest != 0) {
      const auto digit =
          std::ranges::find_if(axes, [&](const Sym& axis) { return coefficientOf(rest, axis) == weight; });
      if (digit == axes.end() || solved[digit - axes.begin()]) return std::nullopt;
      rest = rest - *digit * weight;
      weight *= digit->extent();
      const Sym higher = rest == 0 ? 0 : floorDiv(remaining, digit->extent());
      values[digit - axes.begin()] = remaining - higher * digit->extent();
      solved[digit - axes.begin()] = true;
      remaining = higher;
    }
    if (weight != buffer.sizes[dim]) return std::nullopt;
  }
  return std::ranges::count(solved, false) == 0 ? std::optional(values) : std::nullopt;
}

}  // namespace ingot::loop
