// From a graph to what an artifact holds.
#pragma once

#include <span>
#include <string>

#include "compiler/artifact/contents.h"
#include "compiler/backends/back_end.h"

namespace ingot {

/// The entry points share equal kernels, equal weights, and states of the same name.
artifact::Contents compile(std::span<const EntryGraph> entries, const CompileOptions& options = {});
artifact::Contents compile(const Graph& graph, const CompileOptions& options = {});

/// The text of an intermediate stage, for the first of the options' processors.
std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options = {});

}  // namespace ingot
