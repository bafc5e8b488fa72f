#include "passes/graph_pipeline.h"

#include <array>

#include "passes/check_supported.h"
#include "passes/cse.h"
#include "passes/dce.h"
#include "passes/decompose.h"
#include "passes/fold_batch_norm.h"
#include "passes/fold_constants.h"
#include "passes/functionalize.h"
#include "passes/fuse_attention.h"
#include "passes/simplify.h"
#include "passes/simplify_attention.h"
#include "passes/tensor_outputs.h"

namespace ingot {

std::span<const GraphPass> graphPasses() {
  static constexpr auto kPasses = std::to_array<GraphPass>({
      {"decompose", "replace operators by primitives", decompose},
      {"functionalize", "replace writes by new values and write-backs", functionalize},
      {"simplify", "remove primitives that change nothing, and merge chains of views", simplify},
      {"cse", "merge equal calls", mergeCommonCalls},
      {"dce", "remove unused calls and attributes", removeDeadCode},
      {"fold-constants", "compute what depends on weights alone", foldConstants},
      {"fold-batch-norm", "move the scaling of channels into weights", foldBatchNorm},
      {"fuse-attention", "find attention that is written as matrix products and a softmax", fuseAttention},
      {"simplify-attention", "find causal masks and grouped heads", simplifyAttention},
  });
  return kPasses;
}

Graph reduceToPrimitives(const Graph& graph) {
  // First, so that one error can list everything.
  checkSupported(graph);

  // Decomposing comes before functionalizing because an operator's body may write to its own temporaries, and
  // because an error here still names the user's node. The recorded strides decide what aliases, so the
  // copies that state them stay until the writes are gone.
  Graph result = makeOutputsTensors(decompose(graph));
  result = functionalize(result);

  // From here on, strides and aliasing mean nothing. Merging comes before folding, so that a mask which every
  // layer rebuilds is computed and stored once.
  result = mergeCommonCalls(simplify(result));
  result = foldConstants(result);

  // Folding turns constant conditions and factors into fills, which simplify again. That also clears away the
  // copies and casts that would hide the patterns that follow.
  result = simplify(result);
  result = foldBatchNorm(result);
  result = simplifyAttention(fuseAttention(result));

  // Those leave reshapes behind, some of them on constants.
  return mergeCommonCalls(foldConstants(simplify(result)));
}

}  // namespace ingot
