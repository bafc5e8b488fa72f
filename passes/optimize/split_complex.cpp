#include <algorithm>
#include <unordered_map>

#include "ir/dispatch/complex_parts.h"
#include "ir/dispatch/operator.h"
#include "ir/replay/replay.h"
#include "passes/optimize/passes.h"

namespace ingot {
namespace {

bool givesComplex(const Node& node) {
  return node.annotation.kind == Annotation::Kind::Tensor && isComplex(node.meta().dtype);
}

}  // namespace

Graph splitComplex(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const auto& node) { return givesComplex(*node); }))
    return graph.clone();
  std::unordered_map<const Node*, Parts> known;
  return removeDeadCode(rewrite(graph, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const auto partOf = [&](const Arg& arg, bool imaginary) -> Arg {
      if (!arg.is<Node*>() || !givesComplex(*arg.toNode())) return resolve(arg);
      if (!known.contains(arg.toNode())) known.emplace(arg.toNode(), Parts::of(resolve(arg).toTensor()));
      return imaginary ? known.at(arg.toNode()).imag : known.at(arg.toNode()).real;
    };
    const auto primitive = primitiveFromTarget(node.target);
    if (primitive == Primitive::Part) return partOf(node.args[0], node.args[1].toBool());
    if (!primitive || !givesComplex(node)) return std::nullopt;
    const auto moved = [&](bool imaginary) {
      if (primitive == Primitive::Complex) return resolve(node.args[imaginary ? 1 : 0]).toTensor();
      const Arg args = Arg(node.args).mapLeaves([&](const Arg& arg) { return partOf(arg, imaginary); });
      return call(node.target, args.toList()).toTensor();
    };
    return (known[&node] = {moved(false), moved(true)}).joined();
  }));
}

}  // namespace ingot
