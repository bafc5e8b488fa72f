// One emitter for each shape of kernel, and the sizes that each chooses.
#pragma once

#include "compiler/backends/cuda/evaluator.h"
#include "compiler/backends/cuda/storage.h"
#include "ir/loop/signature.h"

namespace ingot::cuda {

using loop::countOf;
using loop::ProductAxes;

inline constexpr int64_t kWarp = 32;
/// Of a tiled kernel, and of any that shares its launch.
inline constexpr int64_t kBlockThreads = 4 * kWarp;
/// Blocks and threads that keep a large GPU busy. Below these, a sum is worth sharing out.
inline constexpr int64_t kEnoughBlocks = 128;
inline constexpr int64_t kEnoughThreads = int64_t{1} << 16;
/// The shapes that `PlanHint::tile` counts.
inline constexpr int kTileShapes = 6;

/// Grids and blocks have one dimension.
struct Launch {
  Sym blocks;
  int64_t threads = 0;
};

struct Function {
  std::string source;
  Launch launch;
  int64_t sharedBytes = 0;
  int64_t workspaceBytes = 0;
};

/// One of the launches that sort long rows. Each reads and writes a stretch of the row's room.
struct SortPass {
  static constexpr int64_t kFirstRun = 1024;
  /// The length of the sorted runs that it merges, or 0 if it makes the first ones.
  int64_t run = 0;
  /// The length of those that it leaves, or 0 for the whole row.
  int64_t merged = kFirstRun;
  int from = 0;
  int to = 0;
};

/// Its parameters are the signature's buffers, its workspace if it has one, and then what
/// runtime/cuda/abi.h lists.
Function emitFunction(const loop::Signature& signature, const std::string& name, bool allowsTf32,
                      const std::optional<SortPass>& sortPass = {});

/// Where an emitter writes. The variable `block` counts the blocks of its part.
struct Site {
  Writer& writer;
  Storage& storage;
  bool allowsTf32 = false;
  /// Whether other parts fix the size of a block at kBlockThreads.
  bool isShared = false;
};

Launch emitLoops(const Site& site, const loop::Kernel& kernel);
/// These two take one contraction, or two that share their first operand.
Launch emitContraction(const Site& site, const loop::Kernel& kernel);
Launch emitVectorProduct(const Site& site, const loop::Kernel& kernel);
Launch emitAttention(const Site& site, const loop::Nest& nest);
Launch emitSortPass(const Site& site, const loop::Nest& nest, const SortPass& pass);

/// Declares the lambdas `key` and `slot`, which take a place in the row.
void declareSortAccess(Writer& writer, const loop::Nest& nest, const Point& row);
/// Runs the stores of each contraction at a point, given the lanes of its sum.
void storeProducts(Writer& writer, const loop::Kernel& kernel, Point point, const std::vector<Values>& sums);

/// Whether a contraction has few rows, and a second operand that threads can read along the depth.
bool isVectorProduct(const loop::Nest& nest);
/// The elements that each result of a reduction, scan or sort should be planned for.
int64_t expectedLength(const loop::Nest& nest);
/// The threads that share each of those.
int64_t teamSize(const loop::Nest& nest);

}  // namespace ingot::cuda
