// PyTorch decomposes `select_scatter` into a choice among all elements, which could not be put back in place.
#include <algorithm>

#include "ir/dispatch/dispatcher.h"
#include "ir/kernels/elements.h"
#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

Replacement asScatter(Matcher& matcher, const Match& match) {
  const Tensor mask = matcher.constant(match["mask"]);
  const TensorMeta& meta = match.root().meta();
  const TensorMeta* part = metaOf(match["part"]);
  const int64_t dim = (match["dim"].toInt() + meta.rank()) % std::max<int64_t>(meta.rank(), 1);
  if (!mask.defined() || mask.rank() != meta.rank() || part == nullptr || part->dtype != meta.dtype ||
      !isLike(match["whole"], &match.node("root")) || !hasStrides(*metaOf(match["whole"]), meta.strides) ||
      mask.numel() != meta.sizes[dim] || mask.size(dim) != meta.sizes[dim])
    return nullptr;
  Shape sizes = meta.sizes;
  sizes.erase(sizes.begin() + dim);
  const std::vector<int64_t> chosen = kernels::readAll<int64_t>(mask);
  if (part->sizes != sizes || std::ranges::count(chosen, 1) != 1) return nullptr;
  const int64_t index = std::ranges::find(chosen, 1) - chosen.begin();
  return [=](const Builder& traced) {
    return call("aten.select_scatter.default", {traced(match["whole"]), traced(match["part"]), dim, index})
        .toTensor();
  };
}

}  // namespace

Graph recognizeScatters(const Graph& graph) {
  static const Graph pattern = parsePattern(R"(
    root & aten.where.self(mask, aten.unsqueeze.default(part, dim)
                                 | aten.expand.default(aten.unsqueeze.default(part, dim), _), whole)
  )");
  return replaceCalls(graph, {{pattern, asScatter}});
}

}  // namespace ingot::aten
