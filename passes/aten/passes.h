// The passes of `ingot opt`, which take ATen calls to ATen calls so that PyTorch can run the result. Each is
// in the file of its name. They keep the strides of every value, and what each result shares memory with.
#pragma once

#include <set>
#include <span>

#include "passes/pipeline/graph_pipeline.h"

namespace ingot::aten {

/// Spells primitives as ATen calls. Throws Error for one that has no such spelling.
Graph recompose(const Graph& graph);
/// Replaces writes by new values and write-backs. Leaves those that others can see if an unknown operator
/// might write, or if a result would stop sharing memory with an input or a buffer.
Graph removeWrites(const Graph& graph);
Graph removeNoOps(const Graph& graph);
/// Computes what depends on weights alone, unless that takes much more room than they do.
Graph foldWeights(const Graph& graph);
/// Merges an inference batch norm into the convolution or linear layer before it. Rounding changes.
Graph mergeBatchNorms(const Graph& graph);
Graph recognizeGelu(const Graph& graph);
Graph recognizeNorms(const Graph& graph);
Graph recognizeAttention(const Graph& graph);

/// The names of the results that share memory with no input, attribute or earlier result.
std::set<std::string> resultsWithOwnMemory(const Graph& graph);
/// Copies those of the named results that have lost their own memory, as the compiler's passes allow.
Graph separateResults(const Graph& graph, const std::set<std::string>& names);

std::span<const GraphPass> passes();
/// The names of the passes that `ingot opt` runs by default, in order.
std::span<const std::string_view> defaultPipeline();

}  // namespace ingot::aten
