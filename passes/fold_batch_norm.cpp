#include "passes/fold_batch_norm.h"

#include <cmath>
#include <unordered_map>

#include "ir/dispatch/dispatcher.h"
#include "ir/functions.h"
#include "ir/kernels/elements.h"
#include "ir/primitive_rules.h"
#include "ir/replay.h"
#include "passes/constants.h"
#include "passes/dce.h"

namespace ingot {
namespace {

constexpr int64_t kElementLimit = 1 << 18;

bool isFinite(const Tensor& tensor) { return std::isfinite(kernels::readAll<double>(sum(tensor)).front()); }

/// `x * scale + shift`, with f64 vectors that hold one element, or one for each channel.
struct ChannelMap {
  Tensor scale = prim::full({1}, 1, DType::F64);
  Tensor shift = prim::full({1}, 0, DType::F64);

  ChannelMap times(const Tensor& factor) const { return {.scale = scale * factor, .shift = shift * factor}; }
  ChannelMap plus(const Tensor& term) const { return {.scale = scale, .shift = shift + term}; }
};

/// What replaces the last link of a chain.
struct Fold {
  Node* contraction = nullptr;
  Tensor weight;
  /// Undefined if zero.
  Tensor bias;
};

/// A vector, shaped to broadcast along the dimension that has `after` more behind it.
Tensor alongChannels(const Tensor& vector, int64_t after, DType dtype) {
  Shape sizes(after + 1, 1);
  sizes[0] = vector.numel();
  return reshape(cast(vector, dtype), sizes);
}

bool isAll(const Tensor& tensor, double value) {
  const auto element = commonElement(tensor);
  return element && element->is(value);
}

class FoldFinder {
 public:
  explicit FoldFinder(const Graph& graph) : effects_(graph), constants_(graph, effects_, kElementLimit) {
    for (const auto& node : graph.nodes())
      node->forEachInput([&](const Node* input) { users_[input].push_back(node.get()); });
  }

  /// The end of the chain that starts at `node`, and its replacement.
  std::optional<std::pair<const Node*, Fold>> find(Node& node) {
    const auto primitive = effects_.purePrimitive(node);
    if (primitive != Primitive::Convolution && primitive != Primitive::Matmul) return std::nullopt;
    const DType dtype = node.meta().dtype;
    // Scaled half weights would lose precision, and shared weights would be stored twice.
    if (!isFloat(dtype) || isHalf(dtype) || soleUser(*node.args[1].toNode()) == nullptr) return std::nullopt;
    const bool isConvolution = primitive == Primitive::Convolution;
    const int64_t afterChannels = isConvolution ? node.meta().rank() - 2 : 0;

    ChannelMap map;
    const Node* last = &node;
    int links = 0;
    while (const auto longer = extended(map, *last, afterChannels)) {
      map = *longer;
      last = soleUser(*last);
      ++links;
    }
    const bool scales = !isAll(map.scale, 1);
    if (links < 2 && !scales) return std::nullopt;
    Fold fold{.contraction = &node, .weight = constants_.valueOf(*node.args[1].toNode())};
    if (!fold.weight.defined()) return std::nullopt;
    if (scales) {
      const Tensor scaled = withoutBroadcasting(fold.weight) *
                            alongChannels(map.scale, isConvolution ? afterChannels + 1 : 0, dtype);
      if (!isFinite(scaled)) return std::nullopt;
      fold.weight = prim::expand(scaled, fold.weight.sizes());
    }
    if (!isAll(map.shift, 0)) fold.bias = alongChannels(map.shift, afterChannels, dtype);
    return std::pair(last, fold);
  }

 private:
  const Node* soleUser(const Node& node) {
    return users_[&node].size() == 1 ? users_[&node].front() : nullptr;
  }

  /// Undefined unless the operand is constant and varies only along the channels.
  Tensor perChannel(const Arg& operand, int64_t afterChannels, DType dtype) {
    const Tensor value = operand.is<Node*>() ? constants_.valueOf(*operand.toNode()) : Tensor();
    if (!value.defined()) {
      const auto number = fillValue(operand, dtype, effects_);
      return number ? prim::full({1}, *number, DType::F64) : Tensor();
    }
    const Tensor compact = withoutBroadcasting(value);
    const Sym channels = compact.rank() > afterChannels ? compact.size(-1 - afterChannels) : 1;
    return compact.numel() == channels ? cast(reshape(compact, {channels}), DType::F64) : Tensor();
  }

  /// `map` followed by the one user of `value`, if that is another link.
  std::optional<ChannelMap> extended(const ChannelMap& map, const Node& value, int64_t afterChannels) {
    const Node* link = soleUser(value);
    if (link == nullptr || effects_.purePrimitive(*link) != Primitive::Map ||
        link->meta().sizes != value.meta().sizes) {
      return std::nullopt;
    }
    if (!effects_.ignoresLayout() && !link->meta().isContiguous()) return std::nullopt;
    std::vector<Tensor> others;
    size_t position = 0;
    for (const Arg& operand : link->args[1].toList()) {
      if (operand.is<Node*>() && operand.toNode() == &value) {
        position = others.size();
      } else if (!others.emplace_back(perChannel(operand, afterChannels, value.meta().dtype)).defined()) {
        return std::nullopt;
      }
    }
    const auto longer = followedBy(map, toScalarOp(link->args[0]), position, others);
    const DType dtype = value.meta().dtype;
    return longer && isFinite(cast(longer->scale, dtype)) && isFinite(cast(longer->shift, dtype))
               ? longer
               : std::nullopt;
  }

  static std::optional<ChannelMap> followedBy(const ChannelMap& map, ScalarOp op, size_t position,
                                              const std::vector<Tensor>& others) {
    if (op == ScalarOp::Add) return map.plus(others[0]);
    if (op == ScalarOp::Sub) return position == 0 ? map.plus(-others[0]) : map.times(-1).plus(others[0]);
    if (op == ScalarOp::Mul) return map.times(others[0]);
    if (op == ScalarOp::Div && position == 0) return map.times(1 / others[0]);
    if (op == ScalarOp::Fma)
      return position == 2 ? map.plus(others[0] * others[1]) : map.times(others[0]).plus(others[1]);
    return std::nullopt;
  }

  Effects effects_;
  Constants constants_;
  std::unordered_map<const Node*, std::vector<const Node*>> users_;
};

std::unordered_map<const Node*, Fold> findFolds(const Graph& graph) {
  const HandlerScope scope(denseHandler());
  FoldFinder finder(graph);
  std::unordered_map<const Node*, Fold> folds;
  for (const auto& node : graph.nodes()) {
    if (auto found = finder.find(*node)) folds.insert(std::move(*found));
  }
  return folds;
}

}  // namespace

Graph foldBatchNorm(const Graph& graph) {
  const Graph checked = rewrite(graph, nullptr);
  const auto folds = findFolds(checked);
  // The contraction changes where it stands, so that it keeps its name and its source.
  std::unordered_map<const Node*, Tensor> weights;
  for (const auto& node : checked.nodes()) {
    const auto found = folds.find(node.get());
    if (found != folds.end()) weights.emplace(found->second.contraction, found->second.weight);
  }
  return removeDeadCode(
      rewrite(checked, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
        if (const auto weight = weights.find(&node); weight != weights.end()) {
          Args args = resolve(node.args).toList();
          args[1] = weight->second;
          return call(node.target, std::move(args));
        }
        const auto found = folds.find(&node);
        if (found == folds.end()) return std::nullopt;
        const Tensor scaled = resolve(found->second.contraction).toTensor();
        const Tensor& bias = found->second.bias;
        return bias.defined() ? prim::map(ScalarOp::Add, {scaled, bias}, scaled.dtype()) : scaled;
      }));
}

}  // namespace ingot
