// Kernels without register tiles: which axis runs across a vector, and which are shared out among tiles.
#include <algorithm>

#include "compiler/backends/cpu/emitters.h"
#include "compiler/backends/cpu/sliding_window.h"

namespace ingot::cpu {
namespace {

using loop::Expr;
using loop::Nest;

enum class VectorAxis : uint8_t { None, LastParallel, LastSerial };

/// A gather or a scatter takes about this many cycles, where a plain access takes one.
constexpr int64_t kScatteredCost = 24;
constexpr int64_t kHorizontalCost = 12;

int64_t accessCost(std::span<const Expr> roots, const Sym& axis) {
  int64_t cost = 0;
  for (const Expr& load : loop::loadsOf(roots)) {
    const auto stride = coefficientOf(load->indices[0], axis);
    const bool indirect =
        std::ranges::any_of(load->operands, [&](const Expr& operand) { return dependsOn(operand, axis); });
    if (indirect || (stride != Sym(0) && stride != Sym(1))) cost += kScatteredCost;
  }
  return cost;
}

/// Cycles for one point of the axes that stay loops.
class CostModel {
 public:
  CostModel(const Nest& nest, int lanes) : nest_(nest), lanes_(lanes) {}

  /// For one element, or one vector, of the last parallel axis.
  int64_t step(VectorAxis choice) const {
    const int64_t serial = loop::estimatePoints(nest_.serialAxes);
    const std::vector<Expr> all = nest_.expressions();
    if (choice == VectorAxis::None) return (loop::costOf(all) + 1) * std::max<int64_t>(serial, 1);
    if (choice == VectorAxis::LastParallel)
      return (loop::costOf(all) + 1 + accessCost(all, nest_.axes.back())) * std::max<int64_t>(serial, 1);
    const Sym& axis = nest_.serialAxes.back();
    const int64_t vectors = serial / std::max<int64_t>(loop::estimate(axis.extent()), 1) * vectorsAlong(axis);
    return (loop::costOf(nest_.operands()) + 1 + accessCost(nest_.operands(), axis)) * vectors +
           kHorizontalCost + loop::costOf(all);
  }

  int64_t vectorsAlong(const Sym& axis) const {
    return ceilDiv(loop::estimate(axis.extent()), lanes_).value();
  }

  /// For all points of the parallel axes from `first` on.
  int64_t total(VectorAxis choice, size_t first) const {
    const auto axes = std::span(nest_.axes).subspan(first);
    if (choice != VectorAxis::LastParallel) return step(choice) * loop::estimatePoints(axes);
    return step(choice) * vectorsAlong(axes.back()) * loop::estimatePoints(axes.first(axes.size() - 1));
  }

  VectorAxis best(size_t sharedAxes) const {
    std::vector<VectorAxis> choices;
    if (nest_.axes.size() > sharedAxes && !nest_.is<loop::Sort>())
      choices.push_back(VectorAxis::LastParallel);
    if (nest_.is<loop::Reduce>() && !nest_.serialAxes.empty() &&
        (!nest_.as<loop::Reduce>().findsPosition() || nest_.serialAxes.size() == 1))
      choices.push_back(VectorAxis::LastSerial);
    choices.push_back(VectorAxis::None);
    return std::ranges::min(choices, {}, [&](VectorAxis choice) { return total(choice, sharedAxes); });
  }

 private:
  const Nest& nest_;
  int lanes_;
};

void emitPoint(Evaluator& evaluator, const Nest& nest, VectorAxis choice, const Point& point) {
  if (nest.is<loop::Reduce>()) {
    emitReduction(evaluator, nest, point, choice == VectorAxis::LastSerial);
  } else if (nest.is<loop::Scan, loop::Sort>()) {
    (nest.is<loop::Scan>() ? emitScan : emitSort)(evaluator, nest, point);
  } else {
    evaluator.sweep(nest.serialAxes, point, {}, [&](const Point& inner, const Values&) {
      evaluator.runStores(nest.stores, inner);
      return Values();
    });
  }
}

/// Runs the parallel axes from `first` on, and of the last of them only the given vectors.
void emitInnerAxes(Evaluator& evaluator, const Nest& nest, VectorAxis choice, size_t first,
                   const Point& point, const Sym& firstVector, const std::optional<Sym>& vectors) {
  const bool vectorized = choice == VectorAxis::LastParallel;
  const auto loops = std::span(nest.axes).subspan(first, nest.axes.size() - first - (vectorized ? 1 : 0));
  evaluator.sweep(loops, point, {}, [&](const Point& inner, const Values&) {
    if (!vectorized) {
      emitPoint(evaluator, nest, choice, inner);
      return Values();
    }
    const Sym& axis = nest.axes.back();
    const Sym count = vectors.value_or(floorDiv(axis.extent(), evaluator.lanes()) + 1);
    return evaluator.forEachVector(
        axis.extent(), firstVector, count, {}, [&](const Sym& vector, Value mask, const Values&) {
          emitPoint(evaluator, nest, choice, inner.with(axis, evaluator.across(vector), mask));
          return Values();
        });
  });
}

Sym emitRows(Evaluator& evaluator, const loop::Kernel& kernel, Value tile) {
  const auto rowAxes = std::span(kernel.nests.front().axes).first(kernel.sharedAxes);
  std::vector<VectorAxis> choices;
  int64_t cycles = 0;
  for (const Nest& nest : kernel.nests) {
    const CostModel model(nest, evaluator.lanes());
    choices.push_back(model.best(kernel.sharedAxes));
    cycles += model.total(choices.back(), kernel.sharedAxes);
  }
  const Shape extents = loop::extentsOf(rowAxes);
  return distribute(evaluator, tile, product(extents), cycles, [&](const Sym& row) {
    const Point point = Point().with(rowAxes, loop::unflatten(row, extents));
    for (size_t i = 0; i < choices.size(); ++i) {
      emitInnerAxes(evaluator, kernel.nests[i], choices[i], kernel.sharedAxes, point, 0, std::nullopt);
    }
  });
}

Sym emitNest(Evaluator& evaluator, const Nest& nest, Value tile) {
  const CostModel model(nest, evaluator.lanes());
  const VectorAxis choice = model.best(0);
  const bool vectorized = choice == VectorAxis::LastParallel;
  if (const auto tiles = vectorized ? emitDownRows(evaluator, nest, tile) : std::nullopt) return *tiles;

  // Inner axes of fixed size stay loops while they fit in a tile, and the rest are shared out.
  size_t first = nest.axes.size() - (vectorized ? 1 : 0);
  const auto fits = [&](size_t from) {
    return nest.axes[from].extent().isConstant() && model.total(choice, from) <= kTileCycles;
  };
  const bool cutsVectorAxis = vectorized && !fits(first);
  while (!cutsVectorAxis && first > 0 && fits(first - 1)) --first;

  const auto outer = std::span(nest.axes).first(first);
  Shape extents = loop::extentsOf(outer);
  int64_t cycles = model.total(choice, first);
  std::optional<Sym> piece;
  if (cutsVectorAxis) {
    const Sym vectors = ceilDiv(nest.axes.back().extent(), evaluator.lanes());
    piece = std::max<int64_t>(kTileCycles / model.step(choice), 1);
    if (vectors.isConstant()) piece = ceilDiv(vectors, ceilDiv(vectors, *piece));
    cycles = std::min(cycles, piece->value() * model.step(choice));
    extents.push_back(ceilDiv(vectors, *piece));
  }
  return distribute(evaluator, tile, product(extents), cycles, [&](const Sym& unit) {
    const Shape indices = loop::unflatten(unit, extents);
    const Sym firstVector = piece ? evaluator.name(indices.back(), extents.back()) * *piece : 0;
    emitInnerAxes(evaluator, nest, choice, first, Point().with(outer, std::span(indices).first(first)),
                  firstVector, piece);
  });
}

}  // namespace

void emitPointwisePiece(Evaluator& evaluator, const Nest& given) {
  // The loop over vectors goes outermost, so that a window's weights stay in registers.
  Nest nest = slidingForm(given);
  nest.form = loop::Update{};
  nest.serialAxes.insert(nest.serialAxes.begin(), nest.axes.begin(), nest.axes.end() - 1);
  nest.axes = {nest.axes.back()};
  evaluator.builder().isolated(
      [&] { emitInnerAxes(evaluator, nest, VectorAxis::LastParallel, 0, {}, 0, std::nullopt); });
}

Sym emitLoops(Evaluator& evaluator, const loop::Kernel& kernel, Value tile) {
  if (kernel.nests.size() > 1) return emitRows(evaluator, kernel, tile);
  if (const auto tiles = emitTransposing(evaluator, kernel.nests.front(), tile)) return *tiles;
  if (const auto tiles = emitSumsInPanels(evaluator, kernel.nests.front(), tile)) return *tiles;
  return emitNest(evaluator, slidingForm(kernel.nests.front()), tile);
}

}  // namespace ingot::cpu
