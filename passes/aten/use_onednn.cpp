#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {

Graph useOneDnn(const Graph& graph) {
  // Below this, setting up oneDNN's call takes longer than it saves.
  constexpr int64_t kFewestWeights = 1 << 16;
  const auto propose = [](Matcher& matcher, const Match& match) -> Replacement {
    const bool isTransposed = match["weight"].isNone();
    const Arg weight = match[isTransposed ? "columns" : "weight"];
    const Tensor value = matcher.constant(weight);
    const TensorMeta& meta = match.root().meta();
    const TensorMeta* bias = metaOf(match["bias"]);
    if (!value.defined() || value.rank() != 2 || value.numel().value() < kFewestWeights ||
        meta.dtype != DType::F32 || meta.device.type != "cpu" || meta.rank() < 2 ||
        !provenLess(0, meta.numel()) || (bias != nullptr && bias->sizes != Shape{meta.sizes.back()}))
      return nullptr;
    return [=](const Builder& traced) {
      const Tensor rows = isTransposed ? transpose(traced(weight), 0, 1) : traced(weight);
      return call("mkldnn._linear_pointwise.default",
                  {traced(match["x"]), rows, traced(match["bias"]), "none", Args(), ""})
          .toTensor();
    };
  };
  return replaceCalls(graph, {{projectionPattern(), propose}});
}

}  // namespace ingot::aten
