#include "compiler/backends/cpu/contraction_emitter.h"

#include <algorithm>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kUnrolledWordEpilogueCost = 64;
/// A smaller result stays in cache.
constexpr int64_t kFewestPrefetched = 32768;

std::vector<loop::Expr> streamsOf(const loop::Nest& nest, const Shape& rowAxes) {
  if (loop::estimatePoints(nest.axes) < kFewestPrefetched) return {};
  std::vector<loop::Expr> roots;
  for (const loop::Store& store : nest.stores) roots.insert(roots.end(), {store.target, store.value});
  std::vector<loop::Expr> streams = loop::loadsOf(roots);
  std::erase_if(streams, [&](const loop::Expr& access) {
    return !access.isDirectLoad() || !variesWithRows(access, rowAxes) ||
           coefficientOf(access->indices[0], nest.axes.back()) != Sym(1);
  });
  return streams;
}

std::unique_ptr<ContractionEmitter> emitterFor(Evaluator& evaluator, const loop::Nest& nest) {
  const ContractionPlan plan = planContraction(nest, evaluator.target());
  return (plan.matrix ? inMatrixRegisters : inVectorRegisters)(evaluator, nest, plan);
}

}  // namespace

ContractionEmitter::ContractionEmitter(Evaluator& evaluator, const loop::Nest& nest, ContractionPlan plan)
    : evaluator_(evaluator),
      builder_(evaluator.builder()),
      nest_(nest),
      form_(nest.as<loop::Contraction>()),
      plan_(std::move(plan)),
      packed_(loop::loadsOf({&form_.right.value, 1}).front()),
      width_(plan_.tile.vectors * evaluator.lanes()),
      panels_(ceilDiv(width_, kPanelWidth).value()),
      streams_(streamsOf(nest, plan_.rowAxes)) {}

Sym ContractionEmitter::run(Value tile) {
  const Sym units = loop::countOf(plan_.batchAxes) * plan_.rowBlocks * plan_.columnGroups;
  Sym tiles;
  configured([&] {
    tiles = distribute(evaluator_, tile, units, plan_.cyclesInUnit, [&](const Sym& position) {
      const Unit unit = unitAt(position);
      const auto emit = [&] {
        emitUnit(unit, [&](const Sym& depthBlock) { return blockAfter(position, depthBlock, units); });
      };
      form_.condition ? builder_.when(evaluator_.evaluate(*form_.condition, unit.batch), emit) : emit();
    });
  });
  return tiles;
}

/// The thread's next piece most often has the panels that follow this one's.
void ContractionEmitter::runAsPiece() {
  // A piece's results stay in cache.
  streams_.clear();
  const Sym groupBytes = loop::countOf(nest_.serialAxes) * (width_ * plan_.stepBytes / kPanelWidth);
  configured([&] {
    evaluator_.repeat(plan_.rowBlocks * plan_.columnGroups, [&](const Sym& position) {
      const Unit unit = unitAt(position);
      emitUnit(unit, [&](const Sym& depthBlock) {
        const Point first = atDepth(atColumns(unit, 0), depthBlock, Shape(plan_.depthInBlock.size()));
        return builder_.advance(evaluator_.addressOf(packed_, first), Element::I8,
                                evaluator_.index(groupBytes));
      });
    });
  });
}

ContractionEmitter::Unit ContractionEmitter::unitAt(const Sym& position) {
  Shape extents = loop::extentsOf(plan_.batchAxes);
  extents.insert(extents.end(), {plan_.columnGroups, plan_.rowBlocks});
  const size_t count = plan_.batchAxes.size();
  if (!plan_.rowsInnermost) std::swap(extents[count], extents[count + 1]);
  Shape indices = loop::unflatten(position, extents);
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator_.name(indices[i], extents[i]);
  if (!plan_.rowsInnermost) std::swap(indices[count], indices[count + 1]);
  return {Point().with(plan_.batchAxes, std::span(indices).first(count)), indices[count + 1], indices[count]};
}

Point ContractionEmitter::atDepth(const Point& point, const Sym& depthBlock, Shape step) const {
  step.front() += depthBlock * plan_.depthInBlock.front();
  return point.with(nest_.serialAxes, step);
}

Point ContractionEmitter::atRow(const Unit& unit, const Sym& row) const {
  return unit.batch.with(plan_.rowAxes, loop::unflatten(row, loop::extentsOf(plan_.rowAxes)));
}

Point ContractionEmitter::atColumns(const Unit& unit, const Sym& vector) const {
  const Sym column = vector * evaluator_.lanes();
  Sym panel = unit.columnGroup * panels_ + floorDiv(column, kPanelWidth);
  if (!provenLess(column, kPanelWidth)) panel = min(panel, ceilDiv(plan_.columns, kPanelWidth) - 1);
  return unit.batch.with(nest_.axes.back(),
                         panel * kPanelWidth + mod(column, kPanelWidth) + evaluator_.lane());
}

/// A thread's next unit is most often the one that follows.
Value ContractionEmitter::blockAfter(const Sym& position, const Sym& depthBlock, const Sym& units) {
  const Sym wraps = floorDiv(depthBlock + 1, plan_.depthBlocks);
  const Unit unit = unitAt(evaluator_.name(min(position + wraps, units - 1), units));
  const Sym block = depthBlock + 1 - wraps * plan_.depthBlocks;
  return evaluator_.addressOf(packed_, atDepth(atColumns(unit, 0), block, Shape(plan_.depthInBlock.size())));
}

/// Dot products leave less time for the same epilogue, so more of those are unrolled.
bool ContractionEmitter::hasCheapEpilogue() const {
  if (!exactDiv(plan_.columns, width_)) return false;
  return form_.depth() == 1 ? loop::costOf(nest_.expressions()) <= kUnrolledEpilogueCost
                            : plan_.rowCost <= kUnrolledWordEpilogueCost;
}

void ContractionEmitter::finishRows(const Unit& unit, const Sym& first, int64_t count, const Sym& sums) {
  const int64_t vectors = plan_.tile.vectors;
  const Sym firstVector = unit.columnGroup * vectors;
  const auto finishVector = [&](int64_t row, const Sym& vector, Value mask) {
    Point point = atRow(unit, first + row).with(nest_.axes.back(), evaluator_.across(vector), mask);
    point.reduced = evaluator_.loadScratch(sums + row * width_ + evaluator_.across(vector - firstVector),
                                           elementOf(form_.result()));
    evaluator_.runStores(nest_.stores, point);
  };
  const Sym isWhole =
      exactDiv(plan_.columns, width_) ? 1 : isLessEqual((unit.columnGroup + 1) * width_, plan_.columns);
  const Sym isUnrolled = hasCheapEpilogue() || plan_.rowCost >= kOverlappedCost ? isWhole : 0;
  evaluator_.when(isUnrolled, [&] {
    evaluator_.gatheringMarks([&] {
      evaluator_.overlapping(count * vectors,
                             [&](int64_t i) { finishVector(i / vectors, firstVector + i % vectors, {}); });
    });
  });
  evaluator_.when(1 - isUnrolled, [&] {
    evaluator_.forEachVector(plan_.columns, firstVector, vectors, {},
                             [&](const Sym& vector, Value mask, const Values&) {
                               for (int64_t row = 0; row < count; ++row) finishVector(row, vector, mask);
                               return Values();
                             });
  });
}

void ContractionEmitter::prefetchRow(const Unit& unit, const Sym& row) {
  const Point first = atRow(unit, row).with(nest_.axes.back(), unit.columnGroup * width_);
  for (const loop::Expr& access : streams_) {
    const Value start = evaluator_.addressOf(access, first);
    for (int64_t offset = 0; offset < width_ * byteSize(access->dtype); offset += kCacheLine)
      builder_.prefetch(builder_.advance(start, Element::I8, builder_.integer(offset)), 2);
  }
}

void emitContractionPiece(Evaluator& evaluator, const loop::Nest& nest) {
  emitterFor(evaluator, nest)->runAsPiece();
}

Sym emitContraction(Evaluator& evaluator, const loop::Nest& nest, Value tile) {
  return emitterFor(evaluator, nest)->run(tile);
}

}  // namespace ingot::cpu
