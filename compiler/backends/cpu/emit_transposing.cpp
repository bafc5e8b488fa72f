// Transposing copies, with any arithmetic: square blocks pass through registers, so that both sides use whole
// cache lines.
#include <algorithm>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

using loop::Expr;

constexpr int64_t kSide = 16;

/// Each round exchanges the off-diagonal blocks of half the size.
void transpose(Builder& builder, Values& rows) {
  const int lanes = rows[0].lanes;
  for (int size = lanes / 2; size > 0; size /= 2) {
    std::vector<int64_t> upper(lanes);
    std::vector<int64_t> lower(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      upper[lane] = (lane & size) == 0 ? lane : lanes + lane - size;
      lower[lane] = upper[lane] + size;
    }
    for (int row = 0; row < lanes; ++row) {
      if ((row & size) != 0) continue;
      std::tie(rows[row], rows[row + size]) = std::pair(builder.shuffle(rows[row], rows[row + size], upper),
                                                        builder.shuffle(rows[row], rows[row + size], lower));
    }
  }
}

/// The loads that are consecutive along `across` but not along the last axis.
std::vector<Expr> loadsAlong(const loop::Nest& nest, const Sym& across) {
  std::vector<Expr> loads = nest.reads();
  std::erase_if(loads, [&](const Expr& load) {
    return !load.isDirectLoad() || byteSize(load->dtype) != 4 ||
           coefficientOf(load->indices[0], across) != Sym(1) || !dependsOn(load, nest.axes.back()) ||
           coefficientOf(load->indices[0], nest.axes.back()) == Sym(1);
  });
  return loads;
}

/// Whether the nest copies rows into panels, each row to as many distant places as there are panels.
bool fillsPanels(const loop::Nest& nest, const Sym& across) {
  const Sym& place = nest.stores.front().target->indices[0];
  return coefficientOf(place, across) == Sym(kPanelWidth) && !coefficientOf(place, nest.axes.back()) &&
         std::ranges::all_of(nest.reads(), [&](const Expr& load) {
           return coefficientOf(load->indices[0], nest.axes.back()) == Sym(1);
         });
}

class BlockEmitter {
 public:
  BlockEmitter(Evaluator& evaluator, const loop::Nest& nest, Sym across, std::vector<Expr> loads)
      : evaluator_(evaluator),
        nest_(nest),
        across_(std::move(across)),
        along_(nest.axes.back()),
        loads_(std::move(loads)),
        scratch_(evaluator.reserveScratch(std::ssize(loads_) * kSide * kSide)) {}

  void emit(const Point& point, const Sym& blockAcross, const Sym& blockAlong) {
    const int64_t vectors = kSide / evaluator_.lanes();
    const Sym columns = min(kSide, along_.extent() - (blockAlong * kSide));
    evaluator_.repeat(ceilDiv(columns, evaluator_.lanes()), [&](const Sym& group) {
      evaluator_.forEachVector(
          across_.extent(), blockAcross * vectors, vectors, {},
          [&](const Sym& vector, Value mask, const Values&) {
            stage(point.with(across_, evaluator_.across(vector), mask),
                  (blockAlong * kSide) + (group * evaluator_.lanes()),
                  (((vector - (blockAcross * vectors)) * kSide) + group) * evaluator_.lanes());
            return Values();
          });
    });
    evaluator_.repeat(min(kSide, across_.extent() - (blockAcross * kSide)), [&](const Sym& row) {
      evaluator_.forEachVector(along_.extent(), blockAlong * vectors, vectors, {},
                               [&](const Sym& vector, Value mask, const Values&) {
                                 Point inner = point.with(across_, (blockAcross * kSide) + row)
                                                   .with(along_, evaluator_.across(vector), mask);
                                 for (int64_t i = 0; i < std::ssize(loads_); ++i) {
                                   const Sym place = placeOf(i) + (row * kSide) +
                                                     evaluator_.across(vector - (blockAlong * vectors));
                                   inner.loaded.emplace_back(
                                       loads_[i], evaluator_.loadScratch(place, elementOf(loads_[i]->dtype)));
                                 }
                                 evaluator_.runStores(nest_.stores, inner);
                                 return Values();
                               });
    });
  }

 private:
  int64_t placeOf(int64_t load) const { return scratch_ + (load * kSide * kSide); }

  /// Transposes one vector's worth of columns from `first` on, and stores them at `corner` of the block.
  void stage(const Point& point, const Sym& first, const Sym& corner) {
    const bool isWhole = mod(along_.extent(), evaluator_.lanes()) == 0;
    for (int64_t i = 0; i < std::ssize(loads_); ++i) {
      Values rows;
      for (int column = 0; column < evaluator_.lanes(); ++column)
        rows.push_back(evaluator_.evaluate(
            loads_[i],
            point.with(along_, isWhole ? first + column : min(first + column, along_.extent() - 1))));
      transpose(evaluator_.builder(), rows);
      for (int row = 0; row < evaluator_.lanes(); ++row)
        evaluator_.storeScratch(placeOf(i) + corner + (row * kSide) + evaluator_.lane(), rows[row]);
    }
  }

  Evaluator& evaluator_;
  const loop::Nest& nest_;
  Sym across_;
  Sym along_;
  std::vector<Expr> loads_;
  int64_t scratch_;
};

}  // namespace

std::optional<Sym> emitTransposing(Evaluator& evaluator, const loop::Nest& nest, Value tile) {
  constexpr size_t kMostLoads = 4;
  constexpr int64_t kFewestPoints = 1024;
  const auto isLong = [&](const Sym& axis) { return loop::estimate(axis.extent()) >= evaluator.lanes(); };
  if (!nest.is<loop::Pointwise>() || nest.axes.size() < 2 || !isLong(nest.axes.back()) ||
      loop::estimatePoints(nest.axes) < kFewestPoints)
    return std::nullopt;
  for (size_t position = nest.axes.size() - 1; position-- > 0;) {
    const Sym& across = nest.axes[position];
    const std::vector<Expr> loads = loadsAlong(nest, across);
    if ((loads.empty() && !fillsPanels(nest, across)) || loads.size() > kMostLoads || !isLong(across))
      continue;
    Shape extents = loop::extentsOf(nest.axes);
    for (Sym* extent : {&extents[position], &extents.back()}) *extent = ceilDiv(*extent, kSide);
    BlockEmitter block(evaluator, nest, across, loads);
    const int64_t cycles =
        kSide * kSide / evaluator.lanes() * (loop::costOf(nest.expressions()) + (4 * std::ssize(loads)));
    return distribute(evaluator, tile, product(extents), cycles, [&](const Sym& unit) {
      Shape indices = loop::unflatten(unit, extents);
      for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator.name(indices[i], extents[i]);
      block.emit(Point().with(nest.axes, indices), indices[position], indices.back());
    });
  }
  return std::nullopt;
}

}  // namespace ingot::cpu
