#include <algorithm>
#include <cmath>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/functions.h"
#include "ir/kernels/elements.h"
#include "ir/primitives/shape_rules.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/dce.h"

namespace ingot::aten {
namespace {

struct Merge {
  /// The normalized value, which the layer gives from now on.
  const Node* result = nullptr;
  Args layer;
  Tensor weight;
  Tensor bias;
};

class MergeFinder {
 public:
  explicit MergeFinder(const Graph& graph) : calls_(graph) {}

  std::optional<Merge> find(Node& layer) {
    Merge merge{
        .layer = calls_.argumentsOf(
            &layer, {"conv1d.default", "conv2d.default", "conv3d.default", "conv1d.padding", "conv2d.padding",
                     "conv3d.padding", "convolution.default", "conv_transpose1d.default",
                     "conv_transpose2d.input", "conv_transpose3d.input", "linear.default"})};
    Node* user = calls_.soleUser(layer);
    if (merge.layer.empty() || user == nullptr || !isWideFloat(&layer)) return std::nullopt;
    const Args norm = inferenceArguments(*user);
    merge.result = normalizedValue(*user);
    if (norm.empty() || norm[0] != Arg(&layer) || merge.result == nullptr ||
        !hasStrides(layer.meta(), merge.result->meta().strides))
      return std::nullopt;

    const Tensor weight = constant(merge.layer[1], 0);
    const std::vector<Tensor> vectors = {constant(merge.layer[2], 0), constant(norm[1], 1),
                                         constant(norm[2], 0), constant(norm[3], 0), constant(norm[4], 1)};
    const auto epsilon = calls_.number(norm.back());
    // With other ranks, the norm's channels are not the layer's.
    if (!weight.defined() || weight.rank() != layer.meta().rank() || !epsilon ||
        !std::ranges::all_of(vectors, &Tensor::defined))
      return std::nullopt;
    const Tensor scale = vectors[1] / sqrt(vectors[4] + *epsilon);
    merge.weight = scaled(weight, scale, transposedGroups(layer, merge.layer));
    merge.bias = cast((vectors[0] - vectors[3]) * scale + vectors[2], layer.meta().dtype);
    return std::isfinite(kernels::readAll<double>(sum(merge.weight) + sum(merge.bias)).front())
               ? std::optional(merge)
               : std::nullopt;
  }

 private:
  /// The input, weight, bias, mean and variance, and last the epsilon.
  Args inferenceArguments(Node& norm) const {
    if (Args args = calls_.argumentsOf(
            &norm, {"batch_norm.default", "native_batch_norm.default", "_native_batch_norm_legit.default"});
        !args.empty()) {
      args.resize(8);
      return args[5] == Arg(false) && !args[3].isNone() && !args[4].isNone() ? args : Args();
    }
    return calls_.argumentsOf(
        &norm, {"_native_batch_norm_legit_no_training.default", "_batch_norm_no_update.default"});
  }

  const Node* normalizedValue(Node& norm) {
    if (metaOf(&norm) != nullptr) return &norm;
    const Node* first = nullptr;
    for (Node* item : calls_.usersOf(norm)) {
      if (calls_.usersOf(*item).empty()) continue;
      if (first != nullptr || item->target != kGetItem || item->args[1] != Arg(0) || metaOf(item) == nullptr)
        return nullptr;
      first = item;
    }
    return first;
  }

  /// A vector comes in f64, and None as `fallback`.
  Tensor constant(const Arg& arg, double fallback) {
    if (arg.isNone()) return prim::full({}, fallback, DType::F64);
    const TensorMeta* meta = metaOf(arg);
    if (meta == nullptr || meta->device.type != "cpu") return {};
    // Scaling a weight that is dequantized on the fly would undo its quantization.
    if (meta->rank() > 1 && rootOf(*arg.toNode())->kind != Node::Kind::GetAttr) return {};
    const Tensor value = calls_.constants().valueOf(*arg.toNode());
    return value.defined() && value.rank() == 1 ? cast(value, DType::F64) : value;
  }

  /// Zero unless the layer is a transposed convolution.
  static int64_t transposedGroups(const Node& layer, const Args& args) {
    if (layer.target.starts_with("aten.conv_transpose")) return args[6].toInt();
    return layer.target == "aten.convolution.default" && args[6].toBool() ? args[8].toInt() : 0;
  }

  static Tensor scaled(const Tensor& weight, const Tensor& scale, int64_t groups) {
    const Tensor factors = cast(scale, weight.dtype());
    if (groups == 0) {
      Shape sizes(weight.rank(), 1);
      sizes[0] = -1;
      return weight * reshape(factors, sizes);
    }
    const Tensor grouped = reshape(weight, {groups, floorDiv(weight.size(0), groups), weight.size(1), -1});
    return reshape(grouped * reshape(factors, {groups, 1, -1, 1}), weight.sizes());
  }

  Calls calls_;
};

/// A new name keeps a checkpoint of the original from loading into the merged layer.
Node* addParameter(Graph& graph, std::string name, const Tensor& value, const SourceInfo& source) {
  while (graph.attributes.contains(name)) name += '_';
  graph.attributes[name] = {.kind = Attribute::Kind::Parameter, .tensor = value};
  return graph.append({.kind = Node::Kind::GetAttr,
                       .target = name,
                       .annotation = Annotation::of(value.meta()),
                       .source = source});
}

}  // namespace

Graph mergeBatchNorms(const Graph& graph) {
  const HandlerScope scope(denseHandler());
  MergeFinder finder(graph);
  GraphCopier copier(graph);
  std::unordered_map<const Node*, Node*> merged;
  for (const auto& node : graph.nodes()) {
    if (merged.contains(node.get())) {
      copier.replace(*node, merged[node.get()]);
    } else if (std::optional<Merge> merge = finder.find(*node)) {
      const std::string weight = rootOf(*merge->layer[1].toNode())->target;
      const std::string owner = weight.substr(0, weight.rfind('.') + 1);
      Node layer = *node;
      std::erase_if(layer.keywords, [](const Keyword& keyword) {
        return keyword.name == "input" || keyword.name == "weight" || keyword.name == "bias";
      });
      layer.args.resize(std::max<size_t>(layer.args.size(), 3));
      layer.args[0] = merge->layer[0];
      layer.args[1] = addParameter(copier.result, owner + "merged_weight", merge->weight, node->source);
      layer.args[2] = addParameter(copier.result, owner + "merged_bias", merge->bias, node->source);
      merged[merge->result] = copier.copy(*node, std::move(layer));
    } else {
      copier.copy(*node);
    }
  }
  return removeDeadCode(copier.result);
}

}  // namespace ingot::aten
