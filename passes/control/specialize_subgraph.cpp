#include "passes/control/specialize_subgraph.h"

#include "ir/dispatch/generator.h"
#include "ir/support/error.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

class Specializer : public Retrace {
 public:
  Specializer(const Graph& subgraph, const SymbolNames& taken)
      : Retrace(subgraph, Tracer::Level::Primitives) {
    tracer().reserveSymbols(taken);
  }

  Specialized specialize(const Graph& owner, const Args& arguments, size_t carried) {
    const HandlerScope scope(tracer());
    const std::vector<Node*> placeholders = source().placeholders();
    std::vector<size_t> positions;
    Args inputs;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Node* given = arguments[i].is<Node*>() ? arguments[i].toNode() : nullptr;
      if (i >= carried && given == nullptr) {
        inputs.push_back(arguments[i]);
      } else if (i >= carried && given->kind == Node::Kind::GetAttr) {
        inputs.emplace_back(tracer().attribute(given->target, owner.attributes.at(given->target)));
      } else {
        Node input = *placeholders[i];
        if (given != nullptr) input.annotation = given->annotation;
        if (given == nullptr && asSymbol(input.annotation.scalar) == nullptr)
          fail("a loop can carry only tensors and symbolic integers, but {} is neither", input.name);
        inputs.push_back(tracer().record(std::move(input)));
        positions.push_back(i);
      }
    }
    return {tracer().finish(runApart(source(), inputs)), positions};
  }
};

/// The caller's draws are counted in a value that the subgraph cannot see, so the two must not share a count.
void separateGenerator(Graph& graph, int64_t stream) {
  constexpr int64_t kDrawsInStream = int64_t{1} << 44;
  auto generator = graph.attributes.extract(std::string(kGeneratorName));
  if (generator.empty()) return;
  generator.key() = fmt::format("{}_{}", kGeneratorName, stream);
  generator.mapped().tensor.data<int64_t>()[1] = stream * kDrawsInStream;
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::GetAttr && node->target == kGeneratorName) node->target = generator.key();
  }
  graph.attributes.insert(std::move(generator));
}

}  // namespace

Specialized specializeSubgraph(const Graph& subgraph, const Graph& owner, const Args& arguments,
                               size_t carried, const SymbolNames& taken, int64_t stream) {
  Specialized result = Specializer(subgraph, taken).specialize(owner, arguments, carried);
  separateGenerator(result.graph, stream);
  result.graph = functionalize(makeOutputsTensors(result.graph));
  for (const OutputSpec& output : result.graph.outputs) {
    if (output.kind != OutputSpec::Kind::Result && !output.name.starts_with(kGeneratorName))
      fail("a branch or a loop writes to its operand {}, which is not supported; return a new value",
           output.name);
  }
  return result;
}

std::vector<bool> updateCarriedInPlace(Graph& body) {
  const std::vector<Node*> inputs = body.placeholders();
  std::vector<bool> remains;
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    if (body.outputs[i].kind != OutputSpec::Kind::Result || remains.size() == inputs.size()) continue;
    const Node* carried = inputs[remains.size()];
    const Node* origin = body.output().args[i].toNode();
    bool changesPart = false;
    for (; origin->kind == Node::Kind::CallFunction; origin = origin->args[0].toNode()) {
      const auto primitive = primitiveFromTarget(origin->target);
      if (primitive != Primitive::Scatter && primitive != Primitive::Overwrite &&
          primitive != Primitive::Copy)
        break;
      changesPart = changesPart || primitive != Primitive::Copy;
    }
    remains.push_back(origin != carried || !changesPart);
    if (!remains.back()) body.outputs[i] = {OutputSpec::Kind::InputWrite, carried->target};
  }
  return remains;
}

}  // namespace ingot
