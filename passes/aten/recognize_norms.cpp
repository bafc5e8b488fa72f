#include <algorithm>

#include "ir/dispatch/functions.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

// `x` is what is divided. The weight may be applied before the division.
constexpr std::string_view kNorm = R"(
  spread = variance & (mean(square(x), dims) | aten.var.dim(raw, dims, False, True)
                       | aten.var.correction(raw, dims, correction=0, keepdim=True))
  divided(a) = a / sqrt(spread + epsilon) | a * rsqrt(spread + epsilon)
  norm = divided(x) | divided(x * weight) | sole(divided(x)) * weight
  norm | sole(norm) + bias
)";

/// Nothing unless the dimensions are the last ones.
std::optional<Shape> reducedSizes(const TensorMeta& meta, const Arg& dims) {
  if (meta.rank() == 0 || !dims.is<Args>() || dims.toList().empty()) return std::nullopt;
  const int64_t first = meta.rank() - std::ssize(dims.toList());
  if (std::ranges::any_of(dims.toDims(), [&](int64_t dim) { return wrapDim(dim, meta.rank()) < first; }))
    return std::nullopt;
  return Shape(meta.sizes.begin() + first, meta.sizes.end());
}

Replacement fused(Matcher& matcher, const Match& norm) {
  static const Graph centering = parsePattern("raw - mean(raw, dims)");
  const double epsilon = matcher.number(norm["epsilon"]).value_or(0);
  if (epsilon <= 0 || !isWideFloat(norm["x"]) || !isLike(norm["x"], &norm.root())) return nullptr;
  const TensorMeta& meta = norm.root().meta();
  const auto sizes = reducedSizes(meta, norm["dims"]);
  const auto isParameter = [&](const Arg& arg) {
    return arg.isNone() ||
           (metaOf(arg) != nullptr && metaOf(arg)->sizes == sizes && metaOf(arg)->dtype == meta.dtype);
  };
  if (!sizes || norm.node("variance").meta().dtype != meta.dtype || !isParameter(norm["weight"]) ||
      !isParameter(norm["bias"]))
    return nullptr;
  const auto isOwnMean = [&](const Match& centered) {
    return reducedSizes(meta, centered["dims"]) == sizes &&
           (norm["raw"].isNone() || norm["raw"] == centered["raw"]);
  };
  if (!matcher.match(centering, norm["x"], isOwnMean)) {
    if (!norm["raw"].isNone() || !norm["bias"].isNone()) return nullptr;
    return [=](const Builder& traced) {
      return op("rms_norm", {traced(norm["x"]), traced.resolve(*sizes), traced(norm["weight"]), epsilon});
    };
  }
  // PyTorch's kernel gives NaN or zeros for rows above 1e19, where the written steps give zeros only if their
  // own variance overflows. So large rows are scaled down, which changes no norm, and those rows become
  // zeros.
  const double limit = meta.dtype == DType::F32 ? 0x1p40 : 0x1p400;
  return [=](const Builder& traced) {
    const Tensor factor = op("clamp_max", {rsqrt(traced(norm["variance"])) * limit, 1});
    return layerNorm(traced(norm["x"]) * factor, traced.resolve(*sizes).toShape(), traced(norm["weight"]),
                     traced(norm["bias"]), epsilon);
  };
}

}  // namespace

Graph recognizeNorms(const Graph& graph) {
  static const Graph pattern = parsePattern(kNorm);
  return replaceCalls(graph, {{pattern, fused}});
}

}  // namespace ingot::aten
