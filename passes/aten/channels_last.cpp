// PyTorch's convolutions on the CPU reorder a contiguous input and their result on every call, but take
// channels-last tensors as they are. A channels-last weight selects that form, and what follows inherits it.
#include <algorithm>

#include "ir/loop/program.h"
#include "passes/aten/layouts.h"
#include "passes/aten/passes.h"

namespace ingot::aten {

Graph chooseChannelsLast(const Graph& graph) {
  const HandlerScope scope(denseHandler());
  Graph changed = graph.clone();
  Matcher matcher(changed);
  std::unordered_map<const Storage*, int> sharers;
  for (const auto& [name, attribute] : changed.attributes) ++sharers[attribute.tensor.storage().get()];
  std::map<std::string, int> readers;
  for (const auto& node : changed.nodes()) readers[node->target] += node->kind == Node::Kind::GetAttr ? 1 : 0;

  NodeSet weights;
  int64_t savedBytes = 0;
  for (const auto& node : changed.nodes()) {
    const Tensor weight = node->kind == Node::Kind::GetAttr ? matcher.constant(node.get()) : Tensor();
    const auto convolves = [&](Node* user) {
      return (familyOf(*user) == "conv2d" ||
              (familyOf(*user) == "convolution" && !argument(*user, "transposed").toBool())) &&
             argument(*user, "weight") == Arg(node.get()) && metaOf(user) != nullptr &&
             user->meta().rank() == 4 && user->meta().isContiguous();
    };
    if (!weight.defined() || weight.rank() != 4 || !weight.isCpu() || weight.dtype() == DType::F64 ||
        !isFloat(weight.dtype()) || sharers[weight.storage().get()] > 1 || readers[node->target] > 1 ||
        !std::ranges::all_of(matcher.users.of(*node), convolves))
      continue;
    changed.attributes.at(node->target).tensor =
        prim::copy(weight, contiguousStrides(weight.sizes(), MemoryFormat::ChannelsLast));
    weights.insert(node.get());
    for (const Node* user : matcher.users.of(*node))
      savedBytes += loop::estimate(user->meta().numel()) * byteSize(weight.dtype());
  }
  auto result =
      weights.empty() ? std::nullopt : Layouts(changed, matcher.effects).change(weights, nullptr, savedBytes);
  return result ? std::move(*result) : graph.clone();
}

}  // namespace ingot::aten
