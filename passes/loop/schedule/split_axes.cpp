#include <algorithm>

#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// A divisor of `axis` alone that occurs in `value` and is a proper factor of the axis's extent.
std::optional<Sym> findDivisor(const Sym& value, const Sym& axis) {
  for (const Term& term : value.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->kind != Atom::Kind::FloorDiv) continue;
      if (auto inner = findDivisor(factor->a, axis)) return inner;
      if (coefficientOf(factor->a, axis) != Sym(1) || factor->a.constantTerm() != 0) continue;
      const auto quotient = exactDiv(axis.extent(), factor->b);
      if (quotient && *quotient != 1 && floorDiv(factor->a - axis, factor->b) * factor->b == factor->a - axis)
        return factor->b;
    }
  }
  return std::nullopt;
}

bool splitOne(Nest& nest, Shape& axes) {
  for (const Expr& load : nest.reads()) {
    for (const Sym& index : load->indices) {
      for (size_t position = 0; position < axes.size(); ++position) {
        const Sym axis = axes[position];
        const auto divisor = findDivisor(index, axis);
        if (!divisor) continue;
        const Shape parts = makeAxes("part", {*exactDiv(axis.extent(), *divisor), *divisor});
        nest.substitute(Shape{axis}, Shape{parts[0] * *divisor + parts[1]});
        axes[position] = parts[0];
        axes.insert(axes.begin() + position + 1, parts[1]);
        nest.renameAxes();
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void splitAxes(Program& program) {
  constexpr size_t kMostAxes = 12;
  for (Nest& nest : program.nests) {
    const bool parallelSplits = nest.is<Pointwise, Reduce>();
    const bool serialSplits =
        nest.is<Reduce>() || (nest.is<Contraction>() && nest.as<Contraction>().depth() == 1);
    bool changed = true;
    while (changed && nest.axes.size() + nest.serialAxes.size() < kMostAxes) {
      changed =
          (parallelSplits && splitOne(nest, nest.axes)) || (serialSplits && splitOne(nest, nest.serialAxes));
    }
  }
}

}  // namespace ingot::loop
