#include "passes/pipeline/shared_state.h"

#include <algorithm>

#include "ir/primitives/primitives.h"
#include "ir/support/error_context.h"
#include "ir/tensor/overlap.h"
#include "passes/pipeline/graph_pipeline.h"

namespace ingot {
namespace {

using Entries = std::span<const std::pair<std::string, Graph*>>;

bool isSameTensor(const Tensor& a, const Tensor& b) {
  return a.hasData() && b.hasData() && a.rawData() == b.rawData() && a.dtype() == b.dtype() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

bool overlaps(const Tensor& a, const Tensor& b) { return isSameTensor(a, b) || sharesMemory(a, b); }

/// True where either has no data to tell them apart.
bool haveEqualValues(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) return false;
  if (!a.hasData() || !b.hasData() || isSameTensor(a, b)) return true;
  const auto rowMajor = [](const Tensor& x) {
    return x.meta().isContiguous() ? x : prim::copy(x, contiguousStrides(x.sizes()));
  };
  return std::ranges::equal(rowMajor(a).bytes(), rowMajor(b).bytes());
}

bool holds(const Graph& graph, const Tensor& tensor) {
  return std::ranges::any_of(graph.attributes,
                             [&](const auto& named) { return isSameTensor(named.second.tensor, tensor); });
}

void rename(Graph& graph, const Tensor& tensor, const std::string& name) {
  std::map<std::string, Attribute> old;
  std::erase_if(graph.attributes, [&](const auto& named) {
    return isSameTensor(named.second.tensor, tensor) && old.insert(named).second;
  });
  if (old.empty()) return;
  graph.attributes.emplace(name, old.begin()->second);
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::GetAttr && old.contains(node->target)) node->target = name;
  }
  for (OutputSpec& output : graph.outputs) {
    if (output.kind == OutputSpec::Kind::AttributeWrite && old.contains(output.name)) output.name = name;
  }
}

struct State {
  const Graph* writer;
  std::string entry;
  std::string name;
  Tensor tensor;
};

bool isAmong(const std::vector<State>& states, const Tensor& tensor) {
  return std::ranges::any_of(states, [&](const State& state) { return isSameTensor(state.tensor, tensor); });
}

std::vector<State> findStates(Entries entries) {
  std::vector<State> states;
  for (const auto& [entry, graph] : entries) {
    States written;
    withContext("entry point " + entry, [&] { collectStates(toFunctionalPrimitives(*graph), written); });
    for (const auto& [name, attribute] : graph->attributes) {
      const auto isThis = [&](const auto& state) { return overlaps(state.second, attribute.tensor); };
      if (attribute.tensor.hasData() && std::ranges::any_of(written, isThis) &&
          !isAmong(states, attribute.tensor))
        states.push_back({graph, entry, name, attribute.tensor});
    }
  }
  return states;
}

/// Whether a tensor that is not the state has its name.
bool hasNamesake(const State& state, const std::vector<State>& states, Entries entries) {
  bool found = false;
  for (const auto& [entry, graph] : entries) {
    const auto other = graph->attributes.find(state.name);
    if (other == graph->attributes.end() || isSameTensor(other->second.tensor, state.tensor)) continue;
    if (!haveEqualValues(other->second.tensor, state.tensor)) {
      found = true;
      continue;
    }
    // A second wrapper around the same layers, whose buffer would otherwise never change, is there to read
    // it.
    const bool hasCommonWeights = std::ranges::any_of(
        graph->attributes, [&](const auto& named) { return holds(*state.writer, named.second.tensor); });
    if (hasCommonWeights && !isAmong(states, other->second.tensor)) continue;
    fail(
        "the entry points {} and {} have separate buffers that are both named {} and start alike; for one "
        "state, "
        "register one tensor in both modules, and for two, rename one",
        state.entry, entry, state.name);
  }
  return found;
}

}  // namespace

void nameStatesByMemory(Entries entries) {
  if (entries.size() < 2) return;
  std::vector<State> states = findStates(entries);
  const auto isTaken = [&](const std::string& name) {
    return std::ranges::count(states, name, &State::name) > 0 ||
           std::ranges::any_of(entries,
                               [&](const auto& entry) { return entry.second->attributes.contains(name); });
  };
  for (State& state : states) {
    if (!hasNamesake(state, states, entries)) continue;
    std::string name = fmt::format("{}.{}", state.entry, state.name);
    while (isTaken(name)) name += '_';
    state.name = name;
  }
  for (const State& state : states) {
    for (const auto& [entry, graph] : entries) rename(*graph, state.tensor, state.name);
  }
}

void checkOneModule(const Graph& a, const Graph& b, const States& states) {
  const auto isInBoth = [&](const auto& state) {
    return a.attributes.contains(state.first) && b.attributes.contains(state.first) &&
           !isSameTensor(a.attributes.at(state.first).tensor, b.attributes.at(state.first).tensor);
  };
  const auto state = std::ranges::find_if(states, isInBoth);
  if (state == states.end()) return;
  for (const auto& [name, attribute] : a.attributes) {
    const auto other = b.attributes.find(name);
    // Export numbers the constants of each program anew.
    if (other == b.attributes.end() ||
        (attribute.kind == Attribute::Kind::Constant && !states.contains(name)) ||
        haveEqualValues(attribute.tensor, other->second.tensor))
      continue;
    fail(
        "both have a buffer named {}, which would be one state, but their values of {} differ; export both "
        "from "
        "one module without running it in between, or rename one buffer",
        state->first, name);
  }
}

void checkReadsStatesByName(const Graph& captured, const Graph& functional, const States& states) {
  for (const auto& node : functional.nodes()) {
    const auto read = captured.attributes.find(node->target);
    if (node->kind != Node::Kind::GetAttr || read == captured.attributes.end()) continue;
    for (const auto& [name, firstValue] : states) {
      // A file has its own copy of the state.
      Tensor state = firstValue;
      for (const auto* attributes : {&captured.unusedAttributes, &captured.attributes}) {
        if (attributes->contains(name)) state = attributes->at(name).tensor;
      }
      if (name != node->target && state.hasData() && overlaps(read->second.tensor, state))
        fail("{} shares memory with the state {} of another entry point; use that buffer in both",
             node->target, name);
    }
  }
}

}  // namespace ingot
