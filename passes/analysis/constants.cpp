#include "passes/analysis/constants.h"

#include <algorithm>
#include <cstring>

#include "ir/dispatch/dispatcher.h"
#include "ir/kernels/elements.h"
#include "ir/kernels/loop_nest.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/replay.h"
#include "ir/support/error.h"
#include "passes/analysis/arguments.h"

namespace ingot {
namespace {

bool isStaticTensor(const Node& node) {
  if (node.annotation.kind != Annotation::Kind::Tensor || !node.meta().subclass.empty()) return false;
  bool isStatic = std::ranges::all_of(node.meta().sizes, &Sym::isConstant);
  const auto visit = [&](const Arg& leaf) {
    isStatic = isStatic && (!leaf.is<Sym>() || leaf.toSym().isConstant());
  };
  for (const Arg& arg : node.args) arg.forEachLeaf(visit);
  for (const Keyword& keyword : node.keywords) keyword.value.forEachLeaf(visit);
  return isStatic;
}

/// What the reference kernel of a primitive holds while it works, beyond its operands and its result.
Sym workingElements(Primitive primitive, const Node& call, const Shape& resultSizes) {
  if (primitive == Primitive::Attention) return resultSizes[2] * argument(call, "key").toTensor().size(2);
  if (primitive != Primitive::Convolution) return 0;
  return product(std::span(argument(call, "weight").toTensor().sizes()).subspan(1)) *
         product(std::span(resultSizes).subspan(2));
}

Scalar firstElement(const Tensor& tensor) {
  const Tensor first = kernels::restrided(tensor, {}, {});
  if (isFloat(tensor.dtype())) return kernels::readAll<double>(first).front();
  const int64_t integer = kernels::readAll<int64_t>(first).front();
  return tensor.dtype() == DType::Bool ? Scalar(integer != 0) : Scalar(integer);
}

}  // namespace

Constants::Constants(const Graph& graph, const Effects& effects, int64_t elementLimit)
    : effects_(&effects), elementLimit_(elementLimit) {
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::GetAttr) {
      const auto found = graph.attributes.find(node->target);
      if (found == graph.attributes.end() || effects.isState(found->second)) continue;
      const Tensor& tensor = found->second.tensor;
      if (tensor.hasData() && tensor.meta().subclass.empty()) {
        values_.emplace(node.get(), tensor);
        weightElements_ += storedElements(tensor);
      }
    } else if (effects.isPure(*node) && isStaticTensor(*node) &&
               node->target != targetOf(Primitive::HostCall)) {
      bool constant = true;
      node->forEachInput([&](const Node* input) { constant = constant && values_.contains(input); });
      if (constant) values_.emplace(node.get(), std::nullopt);
    }
  }
}

Tensor Constants::valueOf(const Node& node) {
  if (!values_.contains(&node)) return {};
  std::vector<const Node*> pending = {&node};
  while (!pending.empty()) {
    const Node* next = pending.back();
    std::optional<Tensor>& value = values_.at(next);
    if (!value) {
      next->forEachInput([&](const Node* input) {
        if (!values_.at(input)) pending.push_back(input);
      });
    }
    if (pending.back() != next) continue;
    pending.pop_back();
    try {
      if (!value) value = compute(*next);
    } catch (const Error& error) {
      failAt(*next, error.what());
    }
  }
  return *values_.at(&node);
}

Tensor Constants::compute(const Node& node) const {
  Args inputs;
  node.forEachInput([&](const Node* input) { inputs.emplace_back(*values_.at(input)); });
  if (std::ranges::any_of(inputs, &Arg::isNone)) return {};
  const Resolver resolve = [&](const Arg& arg) {
    return arg.mapLeaves(
        [&](const Arg& leaf) { return leaf.is<Node*>() ? Arg(*values_.at(leaf.toNode())) : leaf; });
  };
  const HandlerScope scope(denseHandler());
  const auto primitive = effects_->purePrimitive(node);
  if (primitive && effects_->ignoresLayout())
    return computePrimitive(*primitive, {.target = node.target, .args = resolve(node.args).toList()},
                            node.meta().sizes);
  const bool isFree = primitive && isAffineView(*primitive);
  return isFree || isAffordable(inputs, node.meta().numel()) ? callNode(node, resolve).toTensor() : Tensor();
}

Tensor Constants::computePrimitive(Primitive primitive, Node step, const Shape& sizes) const {
  if (primitive == Primitive::Copy) return argument(step, "self").toTensor();
  if (primitive == Primitive::Full) setArgument(step, "size", Shape());
  if (primitive == Primitive::Map || primitive == Primitive::Gather) {
    const char* broadcast = primitive == Primitive::Map ? "operands" : "indices";
    setArgument(step, broadcast, mapTensors(argument(step, broadcast), withoutBroadcasting));
  }
  const PrimitiveResult inferred = inferResult(primitive, step.args);
  if (!inferred.isView &&
      !isAffordable(step.args, inferred.meta.numel(), workingElements(primitive, step, inferred.meta.sizes)))
    return {};
  const Tensor value = call(step.target, std::move(step.args)).toTensor();
  return value.sizes() == sizes ? value : prim::expand(value, sizes);
}

bool Constants::isAffordable(const Args& args, const Sym& resultElements, const Sym& working) const {
  int64_t stored = 0;
  int64_t largest = working.value();
  forEachTensor(args, [&](const Tensor& tensor) {
    stored += storedElements(tensor);
    largest = std::max(largest, tensor.numel().value());
  });
  // Reducing a broadcast stores little, but the reference kernels would spell the broadcast out.
  constexpr int64_t kTemporaryFactor = 16;
  // The graph's own weights bound it too, or a chain of calls could double a value again and again.
  const int64_t budget = std::max(elementLimit_, 2 * std::min(stored, weightElements_));
  return resultElements.value() <= budget && largest <= kTemporaryFactor * budget;
}

Tensor withoutBroadcasting(const Tensor& tensor) {
  Shape sizes = tensor.sizes();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (tensor.strides()[dim] == 0) sizes[dim] = min(sizes[dim], 1);
  }
  return kernels::restrided(tensor, std::move(sizes), tensor.strides());
}

int64_t storedElements(const Tensor& tensor) {
  int64_t span = 1;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    const int64_t stride = tensor.strides()[dim].value();
    span += (tensor.size(dim).value() - 1) * std::abs(stride);
  }
  return std::clamp<int64_t>(span, 0, withoutBroadcasting(tensor).numel().value());
}

std::optional<Scalar> commonElement(const Tensor& tensor) {
  if (tensor.numel() == 0 || !isComputable(tensor.dtype())) return std::nullopt;
  const std::byte* first = tensor.rawData();
  const int64_t size = byteSize(tensor.dtype());
  kernels::LoopNest nest(std::array{withoutBroadcasting(tensor)});
  const kernels::Loop row = nest.takeInnermost();
  bool same = true;
  nest.run([&](const kernels::Pointers& at) {
    for (int64_t i = 0; same && i < row.size; ++i)
      same = std::memcmp(first, at[0] + i * row.steps[0], size) == 0;
  });
  return same ? std::optional(firstElement(tensor)) : std::nullopt;
}

std::optional<Scalar> fillValue(const Arg& arg, DType dtype, const Effects& effects) {
  const Arg* source = &arg;
  while (source->is<Node*>()) {
    const Node& node = *source->toNode();
    const auto primitive = effects.purePrimitive(node);
    if (!primitive || (primitive != Primitive::Full && !isView(*primitive))) return std::nullopt;
    source = &argument(node, primitive == Primitive::Full ? "value" : "self");
  }
  const Scalar number = source->toScalar();
  if (number.isSymbolic()) return std::nullopt;
  return firstElement(kernels::scalarTensor(number, source == &arg ? mathType(dtype) : dtype));
}

}  // namespace ingot
