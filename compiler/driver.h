// From a graph to what an artifact holds.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/artifact/contents.h"
#include "ir/graph.h"

namespace ingot {

struct CompileOptions {
  /// "native" or an LLVM processor name such as "x86-64-v3". Empty means native.
  std::vector<std::string> cpus;
  /// Told of each stage as it starts, from the calling thread.
  std::function<void(std::string_view stage)> progress;
};

artifact::Contents compile(const Graph& graph, const CompileOptions& options = {});

enum class EmitStage : uint8_t { Loops, Mlir, Llvm, Asm };

/// The text of an intermediate stage, for the first of the options' processors.
std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options = {});

}  // namespace ingot
