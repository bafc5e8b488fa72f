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
      {"remove-private-writes", "replace in-place calls on temporaries by the calls that patterns know",
       removePrivateWrites},
      {"remove-no-ops", "remove views, copies, casts and arithmetic that change nothing", removeNoOps},
      {"remove-duplicates", "merge equal calls, but keep distinct results apart", removeDuplicates},
      {"fold-tables", "compute masks and position tables that are filled in place", foldTables},
      {"fold-weights", "compute what depends on weights and constants alone", foldWeights},
      {"merge-batch-norms", "move batch norms into the convolution or linear layer before them",
       mergeBatchNorms},
      {"recognize-gelu", "replace hand-written GELU by aten.gelu", recognizeGelu},
      {"recognize-activations", "replace hand-written SiLU, Mish and hard swish by their operators",
       recognizeActivations},
      {"recognize-norms", "replace hand-written norms by aten.layer_norm and aten.rms_norm", recognizeNorms},
      {"recognize-attention", "replace hand-written attention by aten.scaled_dot_product_attention",
       recognizeAttention},
      {"recognize-scatters", "replace a choice of one index by aten.select_scatter", recognizeScatters},
      {"group-heads", "pass repeated key and value heads as groups, and convert a mask once for all layers",
       groupHeads},
      {"merge-projections", "make one linear layer of those that share an input", mergeProjections},
      {"merge-views", "make one reshape of a chain of them", mergeViews},
      {"channels-last", "run convolutions channels-last where that saves more copies than it needs",
       chooseChannelsLast},
      {"reinplace", "update temporaries, inputs and state in place where nothing can tell", reinplace},
      {"reinplace-inputs", "also update written-back inputs in place; they must then overlap no other input",
       reinplaceInputs},
      {"use-onednn", "run f32 linear layers in oneDNN; the result needs a PyTorch that has it, and the CPU",
       useOneDnn},
      {"recompose", "spell primitives as ATen calls", recompose},
  });
  return kPasses;
}

std::span<const std::string_view> defaultPipeline() {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {// The others read annotations, and touch no value that is written later.
       "infer", "remove-private-writes",
       // Patterns need the dropouts and casts out of the way, a mean that is written twice as one node, and
       // masks and factors as constants.
       "fold-tables", "remove-no-ops", "remove-duplicates", "fold-weights", "merge-batch-norms",
       "recognize-gelu", "recognize-activations", "recognize-norms", "recognize-attention",
       "recognize-scatters", "group-heads",
       // Every layer's attention does the same work on its mask.
       "remove-duplicates", "fold-weights",
       // These two change strides, and turn the views that depend on them into reshapes.
       "merge-projections", "channels-last", "merge-views",
       // Last, because no pattern matches what is written.
       "reinplace"});
  return kNames;
}

}  // namespace ingot::aten
