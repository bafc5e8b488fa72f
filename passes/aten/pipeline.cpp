#include <array>

#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::aten {
namespace {

Graph inlineAndInfer(const Graph& graph) { return recompose(rewrite(graph, nullptr)); }

Graph removeDuplicates(const Graph& graph) { return mergeCommonCallsExcept(graph, escapingRoots(graph)); }

}  // namespace

std::span<const GraphPass> passes() {
  static constexpr auto kPasses = std::to_array<GraphPass>({
      {"infer", "annotate every value, inline no_grad and autocast blocks, and turn size checks into guards",
       inlineAndInfer},
      {"remove-writes", "functionalize: replace in-place calls by new values and write-backs", removeWrites},
      {"remove-no-ops", "remove views, copies, casts and arithmetic that change nothing", removeNoOps},
      {"remove-duplicates", "merge equal calls, but keep distinct results apart", removeDuplicates},
      {"fold-weights", "compute what depends on weights and constants alone", foldWeights},
      {"merge-batch-norms", "move batch norms into the convolution or linear layer before them",
       mergeBatchNorms},
      {"recognize-gelu", "replace hand-written GELU by aten.gelu", recognizeGelu},
      {"recognize-norms", "replace hand-written norms by aten.layer_norm and aten.rms_norm", recognizeNorms},
      {"recognize-attention", "replace hand-written attention by aten.scaled_dot_product_attention",
       recognizeAttention},
      {"recompose", "spell primitives as ATen calls", recompose},
  });
  return kPasses;
}

std::span<const std::string_view> defaultPipeline() {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {// The others read annotations, and touch no value that is written later.
       "infer", "remove-writes",
       // Patterns need the dropouts and casts out of the way, a mean that is written twice as one node, and
       // masks and factors as constants.
       "remove-no-ops", "remove-duplicates", "fold-weights", "merge-batch-norms", "recognize-gelu",
       "recognize-norms", "recognize-attention",
       // Every layer's attention does the same work on its mask.
       "remove-duplicates", "fold-weights"});
  return kNames;
}

}  // namespace ingot::aten
