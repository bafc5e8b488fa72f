#include "ir/graph/symbols.h"
#include "passes/normalize/passes.h"

namespace ingot {
namespace {

class SizeFixer : public Retrace {
 public:
  explicit SizeFixer(const Graph& graph) : Retrace(graph, Tracer::Level::Operators) {}

  Graph fix(const std::map<std::string, int64_t>& sizes) {
    const HandlerScope scope(tracer());
    for (const auto& [symbol, size] : sizes) bind(symbol, size);
    Args inputs;
    for (const Node* placeholder : source().placeholders()) {
      Node input = *placeholder;
      input.annotation = mapSizes(input.annotation, [&](const Sym& size) { return withBindings(size); });
      inputs.push_back(tracer().record(std::move(input)));
    }
    return tracer().finish(run(source(), inputs));
  }
};

}  // namespace

Graph fixSizes(const Graph& graph, const std::map<std::string, int64_t>& sizes) {
  return SizeFixer(graph).fix(sizes);
}

}  // namespace ingot
