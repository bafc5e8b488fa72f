// One emitter for each shape of kernel, and the sizes that each chooses.
#pragma once

#include "compiler/backends/cuda/evaluator.h"
#include "ir/loop/signature.h"

namespace ingot::cuda {

using loop::countOf;
using loop::ProductAxes;

inline constexpr int64_t kWarp = 32;
/// Blocks and threads that keep a large GPU busy. Below these, sharing a sum out is worth another launch.
inline constexpr int64_t kEnoughBlocks = 128;
inline constexpr int64_t kEnoughThreads = int64_t{1} << 16;

/// Grids and blocks have one dimension.
struct Launch {
  Sym blocks;
  int64_t threads = 0;
};

struct Function {
  std::string source;
  Launch launch;
};

/// Its parameters are the signature's buffers, its symbols, and a `Fault*` if it has checks.
Function emitFunction(const loop::Signature& signature, const std::string& name, bool allowsTf32);

Launch emitLoops(Writer& writer, const loop::Kernel& kernel);
Launch emitContraction(Writer& writer, const loop::Nest& nest, bool allowsTf32);
/// A third serial axis cuts the keys into parts. The nest then has three stores, which receive each part's
/// weighted sum, largest score and total weight.
Launch emitAttention(Writer& writer, const loop::Nest& nest, bool allowsTf32);

/// The elements that each result of a reduction, scan or sort should be planned for.
int64_t expectedLength(const loop::Nest& nest);
/// The threads that share each of those.
int64_t teamSize(const loop::Nest& nest);
/// About how many blocks the emitters launch.
int64_t contractionBlocks(const loop::Nest& nest);
int64_t attentionBlocks(const loop::Nest& nest);

}  // namespace ingot::cuda
