// The passes of `ingot opt`, which take ATen calls to ATen calls so that PyTorch can run the result. They
// keep the strides of every result, and what it shares memory with.
#pragma once

#include <set>
#include <span>

#include "passes/pipeline/graph_pipeline.h"

namespace ingot::aten {

/// Spells primitives as ATen calls. Throws Error for one that has no such spelling.
Graph recompose(const Graph& graph);
/// Replaces writes by new values and write-backs. Leaves those that others can see if an unknown operator
/// might write, if a result would stop sharing memory with an input or a buffer, or if a later call would
/// miss a write to an input that overlaps its own.
Graph removeWrites(const Graph& graph);
/// Changes only in-place calls on new results that nothing else uses, which `reinplace` can put back.
Graph removePrivateWrites(const Graph& graph);
/// Lets a call overwrite a temporary that nothing reads afterwards, or the input or state that its result is
/// written back to.
Graph reinplace(const Graph& graph);
/// The same for callers that never pass a written input which overlaps another.
Graph reinplaceInputs(const Graph& graph);
Graph mergeViews(const Graph& graph);
Graph foldTables(const Graph& graph);
Graph removeNoOps(const Graph& graph);
/// Computes what depends on weights alone, unless that takes much more room than they do.
Graph foldWeights(const Graph& graph);
/// Merges an inference batch norm into the convolution or linear layer before it. Rounding changes.
Graph mergeBatchNorms(const Graph& graph);
Graph recognizeScatters(const Graph& graph);
Graph recognizeGelu(const Graph& graph);
Graph recognizeActivations(const Graph& graph);
Graph recognizeNorms(const Graph& graph);
Graph recognizeAttention(const Graph& graph);
Graph groupHeads(const Graph& graph);
Graph mergeProjections(const Graph& graph);
Graph chooseChannelsLast(const Graph& graph);
Graph useOneDnn(const Graph& graph);

/// The names of the results that share memory with no input, attribute or earlier result.
std::set<std::string> resultsWithOwnMemory(const Graph& graph);
/// Copies those of the named results that have lost their own memory, as the compiler's passes allow.
Graph separateResults(const Graph& graph, const std::set<std::string>& names);

std::span<const GraphPass> passes();
/// The names of the passes that `ingot opt` runs by default, in order.
std::span<const std::string_view> defaultPipeline();

}  // namespace ingot::aten
