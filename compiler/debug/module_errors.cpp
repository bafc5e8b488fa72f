#include "compiler/debug/module_errors.h"

#include <algorithm>
#include <set>

#include "compiler/debug/comparison.h"
#include "compiler/files/strided_copy.h"
#include "ir/dispatch/functions.h"
#include "ir/primitives/shape_rules.h"
#include "passes/analysis/graph_copier.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/users.h"

namespace ingot::debug {
namespace {

bool isQuantizing(const Node& node) {
  return node.kind == Node::Kind::CallFunction &&
         (node.target.starts_with("quantized_decomposed.") || node.target.starts_with("aten.fake_quantize"));
}

std::string moduleOf(const Node& node) { return node.source.module.empty() ? node.name : node.source.module; }

const Node* firstArgument(const Node& node) {
  return !node.args.empty() && node.args[0].is<Node*>() ? node.args[0].toNode() : nullptr;
}

/// The values with which a graph's modules end.
class Boundaries {
 public:
  explicit Boundaries(const Graph& graph) : users_(graph) {
    std::string previous;
    for (const auto& node : graph.nodes()) {
      bool isLive = node->kind == Node::Kind::Placeholder;
      node->forEachInput([&](const Node* input) { isLive = isLive || live_.contains(input); });
      if (!isLive) continue;
      live_.insert(node.get());
      if (node->kind != Node::Kind::CallFunction || isQuantizing(*node) ||
          node->annotation.kind != Annotation::Kind::Tensor)
        continue;
      const std::string module = moduleOf(*node);
      std::vector<const Node*>& ends = byModule[module];
      if (module != previous) ends.emplace_back();
      ends.back() = node.get();
      previous = module;
    }
  }

  /// The batch norm after `node`, if the other graph has merged it away, and otherwise `node`.
  const Node* afterMergedNorm(const Node* node, const Boundaries& other) const {
    const Node* norm = users_.sole(*node);
    if (norm == nullptr || norm->target.find("batch_norm") == std::string::npos ||
        other.byModule.contains(moduleOf(*norm)))
      return node;
    return norm->annotation.kind == Annotation::Kind::List && !users_.of(*norm).empty()
               ? users_.of(*norm).front()
               : norm;
  }

  /// The value that `node` gives back after quantizing it, or null.
  const Node* roundedValue(const Node& node) const {
    const Node* source = isQuantizing(node) && live_.contains(&node) ? firstArgument(node) : nullptr;
    if (source == nullptr || node.target.starts_with("aten.")) return source;
    return node.target.find(".dequantize") != std::string::npos && isQuantizing(*source)
               ? firstArgument(*source)
               : nullptr;
  }

  std::string readerOf(const Node& node) const {
    return users_.of(node).empty() ? "" : moduleOf(*users_.of(node).front());
  }

  /// One node for each time that the graph leaves the module.
  std::map<std::string, std::vector<const Node*>> byModule;

 private:
  NodeSet live_;
  Users users_;
};

/// Keeps copies of the values of the nodes that have an entry.
using Values = std::unordered_map<std::string, Tensor>;

void record(Values& values, const Node& node, const Arg& value) {
  const auto found = values.find(node.source.origin);
  if (found != values.end() && value.is<Tensor>()) found->second = copyOf(value.toTensor());
}

}  // namespace

std::vector<ModuleError> rankModules(const Graph& quantized, const Graph& reference,
                                     const NamedTensors& inputs, const Runner& runner) {
  const Graph subject = markOrigins(quantized);
  const Graph oracle = markOrigins(reference);
  const Boundaries ours(subject);
  const Boundaries theirs(oracle);

  struct Check {
    ModuleError entry;
    const Tensor* expected = nullptr;
  };
  std::unordered_map<std::string, Check> checks;
  Values exact;
  for (const auto& [module, ends] : ours.byModule) {
    const auto others = theirs.byModule.find(module);
    if (others == theirs.byModule.end()) continue;
    // A module that gained a quantizer of its own is left more often, and only its last values are
    // comparable.
    for (size_t i = others->second.size() == ends.size() ? ends.size() : 1; i > 0; --i) {
      const Node& node = *ends[ends.size() - i];
      const Node* other = theirs.afterMergedNorm(others->second[others->second.size() - i], ours);
      if (node.source.module.empty() && node.target != others->second.back()->target) continue;
      checks[node.source.origin] = {{module, node.name, node.source}, &exact[other->source.origin]};
    }
  }
  Values unrounded;
  for (const auto& node : subject.nodes()) {
    if (const Node* source = ours.roundedValue(*node))
      checks[node->source.origin] = {
          {moduleOf(*source), source->name, source->source, 0, ours.readerOf(*node)},
          &unrounded[source->source.origin]};
  }
  NamedTensors renamed = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    unrounded[subject.placeholders()[i]->source.origin] = inputs[i].tensor;
    renamed[i].name = oracle.placeholders()[i]->target;
  }
  runner.interpreted(oracle, renamed,
                     [&](const Node& node, const Arg& value) { record(exact, node, value); });

  std::vector<ModuleError> errors;
  runner.interpreted(subject, inputs, [&](const Node& node, const Arg& value) {
    const auto check = checks.find(node.source.origin);
    const Tensor expected = check != checks.end() && value.is<Tensor>() ? *check->second.expected : Tensor();
    if (expected.defined() && expected.sizes() == value.toTensor().sizes() && isFloat(expected.dtype()) &&
        isFloat(value.toTensor().dtype())) {
      errors.push_back(check->second.entry);
      errors.back().error = relativeNoise(value.toTensor(), expected);
      if (!mayOverlapItself(value.toTensor().meta()))
        copyElements(cast(expected, value.toTensor().dtype()), value.toTensor());
    }
    record(unrounded, node, value);
  });
  std::ranges::sort(errors, std::greater(), &ModuleError::error);
  std::set<std::pair<std::string, bool>> listed;
  std::erase_if(errors, [&](const ModuleError& entry) {
    return !listed.emplace(entry.module, entry.quantizedFor.has_value()).second;
  });
  return errors;
}

}  // namespace ingot::debug
