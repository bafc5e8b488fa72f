#include <algorithm>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {

Sym distribute(Evaluator& evaluator, Value tile, const Sym& units, int64_t cyclesEach,
               const std::function<void(const Sym& unit)>& body) {
  int64_t unitsInTile = std::max<int64_t>(kTileCycles / std::max<int64_t>(cyclesEach, 1), 1);
  if (units.isConstant() && units.value() <= 2 * kTileCycles / std::max<int64_t>(cyclesEach, 1)) {
    unitsInTile = std::max<int64_t>(units.value(), 1);
  } else if (units.isConstant() && units != 0) {
    const int64_t evenCount = ceilDiv(units, 2 * unitsInTile).value() * 2;
    unitsInTile = ceilDiv(units, evenCount).value();
  }
  const Sym tiles = ceilDiv(units, unitsInTile);
  // A step has as many tiles as the most that any of the artifact's instruction sets wants.
  evaluator.builder().when(tile < evaluator.index(tiles), [&] {
    const Sym first = tiles == 1 ? 0 : evaluator.bind(tile, tiles) * unitsInTile;
    const Sym count = unitsInTile == 1 ? 1 : min(unitsInTile, units - first);
    evaluator.repeat(count, [&](const Sym& offset) { body(evaluator.name(first + offset, units)); });
  });
  return tiles;
}

Sym emitPieces(Evaluator& evaluator, const loop::Kernel& kernel, Value tile) {
  const auto shared = std::span(kernel.nests.front().axes).first(kernel.sharedAxes);
  const Shape extents = loop::extentsOf(shared);
  return distribute(evaluator, tile, product(extents), kTileCycles, [&](const Sym& piece) {
    Shape indices = loop::unflatten(piece, extents);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator.name(indices[i], extents[i]);
    for (loop::Nest nest : kernel.nests) {
      nest.substitute(shared, indices);
      nest.axes.erase(nest.axes.begin(), nest.axes.begin() + std::ssize(shared));
      (nest.is<loop::Contraction>() ? emitContractionPiece : emitPointwisePiece)(evaluator, nest);
    }
  });
}

namespace {

/// Each product takes the tiles after those of the one before it.
Sym emitSideBySide(Evaluator& evaluator, const loop::Kernel& kernel, Value tile) {
  Builder& builder = evaluator.builder();
  Sym tiles = 0;
  for (const loop::Nest& nest : kernel.nests) {
    const Value own = tile - evaluator.index(tiles);
    builder.when(builder.integer(0) <= own, [&] { tiles += emitContraction(evaluator, nest, own); });
  }
  return tiles;
}

}  // namespace

Launch emitKernel(Builder& builder, const Target& target, const loop::Signature& signature,
                  const std::string& name) {
  Launch launch;
  builder.function(name, [&](Value call, Value tile, Value scratch) {
    Evaluator evaluator(builder, target, signature, call, scratch);
    const loop::Nest& nest = signature.kernel.nests.front();
    if (!signature.kernel.parts.empty()) {
      launch.tiles = emitSideBySide(evaluator, signature.kernel, tile);
    } else if (nest.is<loop::Contraction>()) {
      launch.tiles = signature.kernel.nests.size() > 1 ? emitPieces(evaluator, signature.kernel, tile)
                                                       : emitContraction(evaluator, nest, tile);
    } else {
      launch.tiles = nest.is<loop::Attention>() ? emitAttention(evaluator, nest, tile)
                                                : emitLoops(evaluator, signature.kernel, tile);
    }
    launch.scratchBytes = evaluator.scratchBytes();
  });
  return launch;
}

}  // namespace ingot::cpu
