// Nests whose serial axes pass down rows. A unit takes several vectors of each row, and so uses whole cache
// lines.
#include <algorithm>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

using loop::Expr;
using loop::Nest;

constexpr int64_t kMostUnrolled = 8;

using Piece = std::function<void(const Point& outer, const Sym& firstVector)>;

Sym distributePieces(Evaluator& evaluator, const Nest& nest, Value tile, int64_t vectors, const Piece& body) {
  const auto outer = std::span(nest.axes).first(nest.axes.size() - 1);
  Shape extents = loop::extentsOf(outer);
  extents.push_back(ceilDiv(nest.axes.back().extent(), vectors * evaluator.lanes()));
  const int64_t cycles = vectors * (loop::costOf(nest.expressions()) + 1) *
                         std::max<int64_t>(loop::estimatePoints(nest.serialAxes), 1);
  return distribute(evaluator, tile, product(extents), cycles, [&](const Sym& unit) {
    const Shape indices = loop::unflatten(unit, extents);
    body(Point().with(outer, std::span(indices).first(outer.size())),
         evaluator.name(indices.back(), extents.back()) * vectors);
  });
}

bool divides(int64_t count, const Sym& extent) { return exactDiv(extent, count).has_value(); }

/// The processor cannot guess which rows of a table come next.
void prefetchLookups(Evaluator& evaluator, const Nest& nest, Point row, const Sym& first, int64_t vectors) {
  constexpr int64_t kRowsAhead = 12;
  constexpr int64_t kLineBytes = 64;
  const Sym& serial = nest.serialAxes.back();
  const Sym ahead = min(loop::substitute(serial, row.axes, row.values) + kRowsAhead, serial.extent() - 1);
  row = row.with(serial, evaluator.name(ahead, serial.extent()));
  for (const Expr& load : loop::loadsOf(nest.expressions())) {
    const bool isTarget = std::ranges::any_of(
        nest.stores, [&](const loop::Store& store) { return store.target->buffer == load->buffer; });
    const bool picksRow = std::ranges::none_of(
        load->operands, [&](const Expr& operand) { return dependsOn(operand, nest.axes.back()); });
    if (isTarget || load->operands.empty() || !picksRow ||
        coefficientOf(load->indices[0], nest.axes.back()) != Sym(1))
      continue;
    const Value start = evaluator.addressOfRow(load, row.with(nest.axes.back(), first * evaluator.lanes()));
    Builder& builder = evaluator.builder();
    for (int64_t offset = 0; offset < vectors * evaluator.lanes() * byteSize(load->dtype);
         offset += kLineBytes)
      builder.prefetch(builder.advance(start, Element::I8, builder.integer(offset)), 1);
  }
}

Sym emitRowUpdates(Evaluator& evaluator, const Nest& nest, Value tile, int64_t vectorsInRow) {
  const Sym& axis = nest.axes.back();
  const int64_t vectors = std::clamp<int64_t>(vectorsInRow / 4, 4, 32);
  const bool unrolls = vectors <= kMostUnrolled && divides(vectors * evaluator.lanes(), axis.extent());
  return distributePieces(evaluator, nest, tile, vectors, [&](const Point& outer, const Sym& first) {
    evaluator.sweep(nest.serialAxes, outer, {}, [&](Point row, const Values&) {
      prefetchLookups(evaluator, nest, row, first, std::min(vectors, kMostUnrolled));
      loop::forEachNode(nest.expressions(), [&](const Expr& expr) {
        if (expr->kind == Expr::Kind::Checked && !dependsOn(expr, axis))
          row.loaded.emplace_back(expr, evaluator.evaluate(expr, row));
      });
      const auto update = [&](const Sym& vector, Value mask, const Values&) {
        evaluator.runStores(nest.stores, row.with(axis, evaluator.across(vector), mask));
        return Values();
      };
      if (!unrolls) return evaluator.forEachVector(axis.extent(), first, vectors, {}, update);
      for (int64_t i = 0; i < vectors; ++i) update(first + i, {}, {});
      return Values();
    });
  });
}

/// Whether a cheap reduction steps so far from row to row that each lies in other cache lines and soon pages.
bool stridesDownColumns(const Nest& nest) {
  constexpr int64_t kFewestRows = 16;
  constexpr int64_t kWideRow = 256;
  constexpr int64_t kMostCost = 16;
  if (nest.as<loop::Reduce>().findsPosition() || loop::estimatePoints(nest.serialAxes) < kFewestRows ||
      loop::costOf(nest.expressions()) > kMostCost)
    return false;
  return std::ranges::any_of(loop::loadsOf(nest.operands()), [&](const Expr& load) {
    const auto stride = coefficientOf(load->indices[0], nest.serialAxes.back());
    return stride && loop::estimate(*stride) >= kWideRow;
  });
}

}  // namespace

std::optional<Sym> emitDownRows(Evaluator& evaluator, const Nest& nest, Value tile) {
  const Sym& axis = nest.axes.back();
  const int64_t vectorsInRow = ceilDiv(loop::estimate(axis.extent()), evaluator.lanes()).value();
  if (nest.serialAxes.empty() || vectorsInRow < 2) return std::nullopt;
  if (nest.is<loop::Update>()) return emitRowUpdates(evaluator, nest, tile, vectorsInRow);
  if (!nest.is<loop::Reduce>() || !stridesDownColumns(nest)) return std::nullopt;
  int64_t vectors = kMostUnrolled;
  while (vectors > 1 && !divides(vectors * evaluator.lanes(), axis.extent())) vectors /= 2;
  if (vectors == 1) return std::nullopt;
  return distributePieces(evaluator, nest, tile, vectors, [&](const Point& outer, const Sym& first) {
    Shape columns;
    for (int64_t i = 0; i < vectors; ++i) columns.push_back(evaluator.across(first + i));
    emitColumnReductions(evaluator, nest, outer, columns);
  });
}

}  // namespace ingot::cpu
