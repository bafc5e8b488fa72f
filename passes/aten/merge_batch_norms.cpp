#include <algorithm>
#include <cmath>

#include "ir/dispatch/functions.h"
#include "ir/kernels/elements.h"
#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr std::string_view kBatchNorm = R"(
  (aten.batch_norm.default(sole(layer), gain, shift, mean, variance, False, _, epsilon, _)
   | (results & (aten.native_batch_norm.default(sole(layer), gain, shift, mean, variance, False, _, epsilon)
      | aten._native_batch_norm_legit.default(sole(layer), gain, shift, mean, variance, False, _, epsilon)
      | aten._native_batch_norm_legit_no_training.default(sole(layer), gain, shift, mean, variance, _, epsilon)
      | aten._batch_norm_no_update.default(sole(layer), gain, shift, mean, variance, _, epsilon)))[0])
)";

/// A vector comes in f64, and None as `fallback`.
Tensor constant(Matcher& matcher, const Arg& arg, double fallback) {
  if (arg.isNone()) return prim::full({}, fallback, DType::F64);
  const TensorMeta* meta = metaOf(arg);
  if (meta == nullptr || meta->device.type != "cpu") return {};
  // Scaling a weight that is dequantized on the fly would undo its quantization.
  if (meta->rank() > 1 && rootOf(*arg.toNode())->kind != Node::Kind::GetAttr) return {};
  const Tensor value = matcher.constant(arg);
  return value.defined() && value.rank() == 1 ? cast(value, DType::F64) : value;
}

/// The layer's weight with each output channel scaled.
Tensor scaled(const Node& layer, const Tensor& weight, const Tensor& scale) {
  const Tensor factors = cast(scale, weight.dtype());
  const Arg* transposed = findArgument(layer, "transposed");
  if (transposed != nullptr ? !transposed->toBool() : !layer.target.starts_with("aten.conv_transpose")) {
    Shape sizes(weight.rank(), 1);
    sizes[0] = -1;
    return weight * reshape(factors, sizes);
  }
  const int64_t groups = argument(layer, "groups").toInt();
  const Tensor grouped = reshape(weight, {groups, floorDiv(weight.size(0), groups), weight.size(1), -1});
  return reshape(grouped * reshape(factors, {groups, 1, -1, 1}), weight.sizes());
}

Replacement merged(Matcher& matcher, const Match& norm) {
  Node& layer = norm.node("layer");
  const auto isOtherInUse = [&](const Node* item) {
    return item != &norm.root() && !matcher.users.of(*item).empty();
  };
  if ((!layer.target.starts_with("aten.conv") && layer.target != "aten.linear.default") ||
      findArgument(layer, "input") == nullptr || !matcher.effects.isSettled(layer, matcher.place) ||
      !isWideFloat(norm["layer"]) || !hasStrides(layer.meta(), norm.root().meta().strides) ||
      norm["mean"].isNone() || norm["variance"].isNone() ||
      (!norm["results"].isNone() &&
       std::ranges::any_of(matcher.users.of(norm.node("results")), isOtherInUse)))
    return nullptr;
  const std::array values = {constant(matcher, argument(layer, "weight"), 0),
                             constant(matcher, argument(layer, "bias"), 0),
                             constant(matcher, norm["gain"], 1),
                             constant(matcher, norm["shift"], 0),
                             constant(matcher, norm["mean"], 0),
                             constant(matcher, norm["variance"], 1)};
  const auto& [weight, bias, gain, shift, mean, variance] = values;
  const auto epsilon = matcher.number(norm["epsilon"]);
  // With other ranks, the norm's channels are not the layer's.
  if (!std::ranges::all_of(values, &Tensor::defined) || weight.rank() != layer.meta().rank() || !epsilon)
    return nullptr;
  const Tensor scale = gain / sqrt(variance + *epsilon);
  const Tensor newWeight = scaled(layer, weight, scale);
  const Tensor newBias = cast((bias - mean) * scale + shift, layer.meta().dtype);
  if (!std::isfinite(kernels::readAll<double>(sum(newWeight) + sum(newBias)).front())) return nullptr;

  // The old call is traced too, until it is found to be dead, and must not take the name.
  return [=, &layer, ownName = std::exchange(layer.name, "")](const Builder& traced) {
    // New names keep a checkpoint of the original from loading into the merged layer.
    const std::string& old = rootOf(input(layer, "weight"))->target;
    const std::string prefix = old.substr(0, old.rfind('.') + 1) + "merged_";
    traced.tracer.setSource(layer.source);
    Node changed = layer;
    for (const auto& [name, value] : {std::pair("weight", newWeight), {"bias", newBias}})
      setArgument(changed, name, traced.tracer.attribute(prefix + name, {Attribute::Kind::Parameter, value}));
    const Arg result = callNode(changed, traced.resolve);
    traced.tracer.name(result, ownName);
    return result.toTensor();
  };
}

}  // namespace

Graph mergeBatchNorms(const Graph& graph) {
  static const Graph pattern = parsePattern(kBatchNorm);
  return replaceCalls(graph.clone(), {{.pattern = pattern, .propose = merged, .givesNewMemory = true}});
}

}  // namespace ingot::aten
