// From a graph to what an artifact holds.
#pragma once

#include <functional>
#include <span>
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

struct EntryGraph {
  std::string name = "forward";
  const Graph* graph = nullptr;
};

/// The entry points share equal kernels, equal weights, and states of the same name.
artifact::Contents compile(std::span<const EntryGraph> entries, const CompileOptions& options = {});
artifact::Contents compile(const Graph& graph, const CompileOptions& options = {});

enum class EmitStage : uint8_t { Loops, Mlir, Llvm, Asm };

/// The text of an intermediate stage, for the first of the options' processors.
std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options = {});

}  // namespace ingot
