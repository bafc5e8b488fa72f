#include "compiler/debug/divergence.h"

#include <algorithm>

#include "compiler/debug/comparison.h"
#include "compiler/driver/kernel_listing.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"
#include "passes/analysis/graph_copier.h"
#include "passes/analysis/origins.h"
#include "passes/aten/passes.h"
#include "passes/normalize/passes.h"
#include "passes/optimize/passes.h"

namespace ingot::debug {
namespace {

using Calls = std::vector<const Node*>;

struct Case {
  Graph graph;
  NamedTensors inputs;
};

/// Tries parts of a functional graph, each on the values that the interpreter had there.
class Shrinker {
 public:
  Shrinker(const Graph& graph, const NamedTensors& inputs, const Runner& runner,
           std::optional<double> tolerance)
      : graph_(graph), runner_(runner), tolerance_(tolerance) {
    for (const auto& node : graph.nodes()) {
      if (node->kind == Node::Kind::CallFunction && node->target != kGetItem) all_.push_back(node.get());
      if (node->kind == Node::Kind::Placeholder)
        values_[node->name] = std::ranges::find(inputs, node->target, &NamedTensor::name)->tensor;
    }
    std::unordered_set<std::string> origins;
    for (const auto& node : graph.nodes()) origins.insert(node->name + " " + node->source.origin);
    const Case whole = caseOf(all_);
    runner.interpreted(whole.graph, whole.inputs, [&](const Node& node, const Arg& value) {
      // A subgraph may use the same names.
      if (value.is<Tensor>() && origins.contains(node.name + " " + node.source.origin))
        values_[node.name] = value.toTensor();
    });
  }

  /// Empty if even all calls together agree.
  Calls shrink() const {
    if (!fails(all_)) return {};
    // The shortest failing start comes first, so that what remains is the first fault and not a later one.
    const auto first = [&](size_t count) {
      return Calls(all_.begin(), all_.begin() + static_cast<ptrdiff_t>(count));
    };
    size_t passing = 0;
    size_t failing = all_.size();
    while (failing - passing > 1) {
      const size_t middle = (passing + failing) / 2;
      (fails(first(middle)) ? failing : passing) = middle;
    }
    Calls calls = first(failing);
    for (size_t chunk = (calls.size() + 1) / 2; calls.size() > 1;) {
      const bool removed = removeChunks(calls, chunk);
      if (chunk == 1 && !removed) break;
      chunk = (std::min(chunk, calls.size()) + 1) / 2;
    }
    return calls;
  }

  /// Throws Error if the part needs a value that is no tensor.
  Case caseOf(const Calls& calls) const {
    NodeSet chosen(calls.begin(), calls.end());
    for (const auto& node : graph_.nodes()) {
      if (node->target == kGetItem && node->args[0].is<Node*>() && chosen.contains(node->args[0].toNode()))
        chosen.insert(node.get());
    }
    Case part{sliceGraph(graph_, chosen)};
    for (Node* input : part.graph.placeholders()) {
      if (!values_.contains(input->name)) fail("{} is not a tensor", input->name);
      part.inputs.push_back({input->name, values_.at(input->name)});
      TensorMeta& meta = input->annotation.tensor;
      meta.strides = stridesInOrder(meta.sizes, strideOrder(meta));
      meta.offset = 0;
    }
    return part;
  }

 private:
  bool removeChunks(Calls& calls, size_t chunk) const {
    const size_t before = calls.size();
    for (size_t start = 0; start < calls.size();) {
      Calls fewer = calls;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(start),
                  fewer.begin() + static_cast<ptrdiff_t>(std::min(start + chunk, calls.size())));
      if (!fewer.empty() && fails(fewer)) {
        calls = std::move(fewer);
      } else {
        start += chunk;
      }
    }
    return calls.size() < before;
  }

  bool fails(const Calls& calls) const {
    try {
      const Case part = caseOf(calls);
      const NamedTensors expected = runner_.interpreted(part.graph, part.inputs);
      return !allPass(compare(runner_.compiled(part.graph, part.inputs), expected, tolerance_));
    } catch (const Error&) {
      // Not every part is a valid graph: its inputs may not determine its sizes.
      return false;
    }
  }

  const Graph& graph_;
  const Runner& runner_;
  std::optional<double> tolerance_;
  Calls all_;
  std::unordered_map<std::string, Tensor> values_;
};

std::string firstDivergingPass(const Graph& graph, const NamedTensors& inputs, const Runner& runner,
                               std::optional<double> tolerance) {
  const NamedTensors expected = runner.interpreted(graph, inputs);
  std::string found;
  reduceToPrimitives(graph, [&](std::string_view pass, const Graph& result) {
    if (found.empty() && !allPass(compare(runner.interpreted(result, inputs), expected, tolerance)))
      found = pass;
  });
  return found;
}

/// Of the kernels that work on the last call, prefers those with most of the others, and then those that are
/// named after it: an earlier kernel may only pad its input.
void nameKernel(const Graph& marked, const Calls& calls, const CompileOptions& options,
                Divergence& divergence) {
  std::pair<int64_t, bool> best = {0, false};
  for (const KernelListing::Step& step : listKernels(marked, options).steps) {
    const auto isInStep = [&](const Node* call) {
      return std::ranges::any_of(
          step.nodes, [&](const Node* node) { return node->source.origin == call->source.origin; });
    };
    if (!isInStep(calls.back())) continue;
    std::string other = step.kernel;
    const std::pair<int64_t, bool> rank = {std::ranges::count_if(calls, isInStep),
                                           step.label == divergence.node.name};
    if (rank > best) {
      best = rank;
      std::swap(other, divergence.kernel);
      divergence.step = step.label;
    }
    if (!other.empty()) divergence.otherKernels.push_back(other);
  }
}

}  // namespace

Divergence findDivergence(const Graph& graph, const NamedTensors& inputs, const Runner& runner,
                          const CompileOptions& options, std::optional<double> tolerance) {
  const Graph marked = markOrigins(graph);
  // Parts of a graph stand alone only once it has no writes. The first of these keeps more of the user's
  // calls.
  const Graph functional = removeDeadCode(functionalize(aten::removeWrites(marked)));
  const Shrinker shrinker(functional, inputs, runner, tolerance);
  const Calls calls = shrinker.shrink();
  Case part = calls.empty() ? Case{graph.clone(), inputs} : shrinker.caseOf(calls);

  Divergence divergence{.pass = firstDivergingPass(part.graph, part.inputs, runner, tolerance)};
  if (!calls.empty()) {
    const auto original = std::ranges::find(marked.nodes(), calls.back()->source.origin,
                                            [](const auto& node) { return node->source.origin; });
    const Node& node = original != marked.nodes().end() ? **original : *calls.back();
    divergence.node = {.name = node.name, .target = node.target, .source = node.source};
    if (divergence.pass.empty()) nameKernel(marked, calls, options, divergence);
  }
  divergence.calls = std::ranges::count(part.graph.nodes(), Node::Kind::CallFunction,
                                        [](const auto& node) { return node->kind; });
  divergence.reproducer = std::move(part.graph);
  divergence.inputs = std::move(part.inputs);
  return divergence;
}

}  // namespace ingot::debug
