#include "passes/pipeline/graph_pipeline.h"

#include <array>

#include <algorithm>
#include "passes/control/split_control.h"
#include "passes/normalize/passes.h"
#include "passes/optimize/passes.h"

namespace ingot {

std::span<const GraphPass> graphPasses() {
  static constexpr auto kPasses = std::to_array<GraphPass>({
      {"decompose", "replace operators by primitives", decompose},
      {"functionalize", "replace writes by new values and write-backs", functionalize},
      {"simplify", "remove primitives that change nothing, and merge chains of views", simplify},
      {"cse", "merge equal calls", mergeCommonCalls},
      {"dce", "remove unused calls and attributes", removeDeadCode},
      {"fold-constants", "compute what depends on weights alone", foldConstants},
      {"fuse-attention", "find attention that is written as matrix products and a softmax", fuseAttention},
      {"simplify-attention", "find causal masks and grouped heads", simplifyAttention},
  });
  return kPasses;
}

namespace {

Graph runPasses(Graph graph, std::initializer_list<std::string_view> names, const PassObserver& observer) {
  for (const std::string_view name : names) {
    graph = std::ranges::find(graphPasses(), name, &GraphPass::name)->run(graph);
    if (observer) observer(name, graph);
  }
  return graph;
}

}  // namespace

Graph toFunctionalPrimitives(const Graph& graph, const PassObserver& observer, bool unrollsSequences) {
  // First, so that one error can list everything.
  checkSupported(graph);
  // Decomposing comes before functionalizing because an operator's body may write to its own temporaries, and
  // because an error here still names the user's node. The recorded strides decide what aliases, so the
  // copies that state them stay until the writes are gone.
  const Graph settled = settleSqueezes(forgetDevices(graph));
  Retrace decomposition(settled, Tracer::Level::Primitives);
  if (unrollsSequences) decomposition.tracer().unrollSequences();
  const Graph decomposed = decomposition.trace();
  if (observer) observer("decompose", decomposed);
  return runPasses(makeOutputsTensors(decomposed), {"functionalize"}, observer);
}

Graph optimizePrimitives(const Graph& graph, const PassObserver& observer) {
  return runPasses(splitComplex(graph),
                   {// From here on, strides and aliasing mean nothing. Merging comes before folding, so that
                    // a mask which every layer rebuilds is computed and stored once.
                    "simplify", "cse", "fold-constants",
                    // Folding turns constant conditions and factors into fills, which simplify again. That
                    // also clears away the copies and casts that would hide the patterns that follow.
                    "simplify", "fuse-attention", "simplify-attention",
                    // Those leave reshapes behind, some of them on constants.
                    "simplify", "fold-constants", "cse"},
                   observer);
}

Graph reduceToPrimitives(const Graph& graph, const PassObserver& observer) {
  Graph functional = toFunctionalPrimitives(graph, observer);
  return hasControlFlow(functional) ? std::move(functional) : optimizePrimitives(functional, observer);
}

}  // namespace ingot
