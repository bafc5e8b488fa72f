// How a contraction is cut into register tiles and cache blocks.
#pragma once

#include "compiler/backends/cpu/register_tile.h"

namespace ingot::cpu {

/// A matrix unit loads rows that are evenly spaced, such as one line of an image, and words that are
/// consecutive. A tile is two strips of such rows.
struct MatrixPlan {
  loop::DotProduct instruction;
  Sym lines;
  Sym rowsInLine;
  Sym rowStride;
  Sym stripsInLine;
  Sym strips;
  /// A line's last strip overlaps the one before it rather than being shorter.
  Sym rowsInStrip;
  /// The loops over the depth, of which the last takes `words` in a step.
  Shape steps;
  int64_t words = 0;
};

/// One unit of work is a block of rows by one group of columns, which is a register tile wide.
struct ContractionPlan {
  /// The second operand and the condition may depend on batch axes but not on row axes.
  Shape batchAxes;
  Shape rowAxes;
  Sym rows;
  Sym columns;
  TileShape tile;
  /// Without it, the tile is held in vector registers.
  std::optional<MatrixPlan> matrix;
  Sym rowTiles;
  int64_t tilesInBlock = 1;
  Sym rowBlocks;
  Sym columnGroups;
  /// Whether consecutive units share their columns rather than their rows.
  bool rowsInnermost = true;
  /// The outermost serial axis is cut so that one part of a column group stays in cache.
  int64_t depthBlocks = 1;
  Shape depthInBlock;
  /// The steps that one word of the second operand lasts for, and the bytes that a step takes of a panel.
  int64_t period = 1;
  int64_t stepBytes = 0;
  /// Roughly the epilogue's instructions for one vector, without those that all rows share.
  int64_t rowCost = 0;
  int64_t cyclesInUnit = 0;
};

ContractionPlan planContraction(const loop::Nest& nest, const Target& target);

}  // namespace ingot::cpu
