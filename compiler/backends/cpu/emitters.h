// One emitter for each shape of kernel.
#pragma once

#include "compiler/backends/cpu/evaluator.h"

namespace ingot::cpu {

/// What a kernel needs from the runtime.
struct Launch {
  Sym tiles;
  int64_t scratchBytes = 0;
};

/// Adds the kernel to the builder's module, as a function `name`.
Launch emitKernel(Builder& builder, const Target& target, const loop::Signature& signature,
                  const std::string& name);

/// Roughly the cycles that one tile should take: enough to repay claiming it, and few enough to share work
/// evenly. A kernel of no more than twice this runs as one tile, and so wakes no thread.
inline constexpr int64_t kTileCycles = 6000;

/// Shares `units` of independent work out among tiles, emits `body` for each unit of the current tile, and
/// gives the number of tiles.
Sym distribute(Evaluator& evaluator, Value tile, const Sym& units, int64_t cyclesEach,
               const std::function<void(const Sym& unit)>& body);

// Each gives the number of tiles.
Sym emitLoops(Evaluator& evaluator, const loop::Kernel& kernel, Value tile);
Sym emitContraction(Evaluator& evaluator, const loop::Nest& nest, Value tile);
Sym emitAttention(Evaluator& evaluator, const loop::Nest& nest, Value tile);

/// Nothing unless the nest is pointwise, and reads along another axis than the last, along which it writes.
std::optional<Sym> emitTransposing(Evaluator& evaluator, const loop::Nest& nest, Value tile);
/// Nothing unless the nest sums products in panels, as matmuls and convolutions do that are not f32.
std::optional<Sym> emitSumsInPanels(Evaluator& evaluator, const loop::Nest& nest, Value tile);
Sym emitPieces(Evaluator& evaluator, const loop::Kernel& kernel, Value tile);

// Each runs a whole nest on the current thread, for one piece of a kernel.
void emitContractionPiece(Evaluator& evaluator, const loop::Nest& nest);
void emitPointwisePiece(Evaluator& evaluator, const loop::Nest& nest);

// Each runs a nest's serial axes at a point of its parallel ones.
/// For a nest whose vectors run along its last axis. Nothing unless it scatters rows or reduces columns.
std::optional<Sym> emitDownRows(Evaluator& evaluator, const loop::Nest& nest, Value tile);
/// Reduces side by side at each of `columns`, which are values of the last axis.
void emitColumnReductions(Evaluator& evaluator, const loop::Nest& nest, const Point& outer,
                          const Shape& columns);
/// With `alongSerial`, vectors run along the last serial axis, and the result is a scalar.
void emitReduction(Evaluator& evaluator, const loop::Nest& nest, Point point, bool alongSerial);
void emitScan(Evaluator& evaluator, const loop::Nest& nest, const Point& point);
void emitSort(Evaluator& evaluator, const loop::Nest& nest, const Point& point);

}  // namespace ingot::cpu
