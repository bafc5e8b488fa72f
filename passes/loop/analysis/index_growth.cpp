#include "passes/loop/analysis/index_growth.h"

#include <algorithm>
#include <cmath>

namespace ingot::loop {
namespace {

constexpr int kDeepestDivision = 4;
constexpr double kLargestCoefficient = 0x1p52;

struct Growth {
  int divisions = 0;
  double coefficient = 1;

  void add(const Sym& index, int depth = 0) {
    divisions = std::max(divisions, depth);
    for (const Term& term : index.terms()) {
      coefficient = std::max(coefficient, std::abs(static_cast<double>(term.coefficient)));
      for (const auto& factor : term.factors) {
        if (factor->kind == Atom::Kind::FloorDiv) add(factor->a, depth + 1);
      }
    }
  }
};

}  // namespace

bool composesWith(const Expr& value, const Shape& indices) {
  Growth inner;
  Growth outer;
  for (const Sym& index : indices) outer.add(index);
  if (outer.divisions == 0) return true;
  forEachNode({&value, 1}, [&](const Expr& node) {
    inner.add(node->integer);
    for (const Sym& index : node->indices) inner.add(index);
  });
  return inner.divisions == 0 || (inner.divisions + outer.divisions <= kDeepestDivision &&
                                  inner.coefficient * outer.coefficient <= kLargestCoefficient);
}

}  // namespace ingot::loop
