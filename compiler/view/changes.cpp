// Recursion is safe because readers bound the depth of annotations and subgraphs.
#include "compiler/view/changes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/files/strided_copy.h"
#include "compiler/view/graph_diff.h"
#include "compiler/view/pairing.h"
#include "ir/dispatch/operator.h"
#include "ir/formats/json/json.h"
#include "ir/formats/spelling.h"
#include "ir/formats/text/annotation_syntax.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/graph/symbols.h"
#include "ir/support/hasher.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/effects.h"

namespace ingot {
namespace {

enum Aspect : uint8_t {
  Operator,
  Arguments,
  Type,
  Sizes,
  Strides,
  Place,
  Subclass,
  Weights,
  Order,
  AspectCount
};
constexpr std::array<std::string_view, AspectCount> kAspectNames = {
    "operator", "arguments", "dtype", "shape", "strides", "device", "subclass", "weights", "order"};

/// Empty where the graph does not say.
using Facts = std::array<std::string, AspectCount>;

/// In the order of their first appearance, which renaming keeps.
std::vector<Sym> symbolsInOrder(const Graph& graph) {
  std::vector<Sym> symbols;
  SymbolNames seen;
  for (const auto& node : graph.nodes()) {
    forEachSizePair(node->annotation, node->annotation, [&](const Sym& size, const Sym&) {
      forEachLeaf(size, [&](const Sym& leaf) {
        if (seen.insert(leaf.asAtom()->name).second) symbols.push_back(leaf);
      });
    });
  }
  return symbols;
}

bool drawsNumbers(const Node& node) {
  const auto* op = OperatorTable::builtin().find(node.target);
  const Arg* trains = findArgument(node, "train");
  return familyOf(node).starts_with("rand") ||
         (trains != nullptr && *trains == Arg(true) && familyOf(node).find("dropout") != std::string::npos) ||
         (op != nullptr && op->schema.text.find("Generator") != std::string::npos);
}

/// One graph's nodes, described without their names.
class Description {
 public:
  /// Its size symbols are spelled as `names`.
  Description(const Graph& graph, const std::vector<Sym>& names, bool numbersInputs, bool readsWeights)
      : graph_(graph) {
    const std::vector<Sym> own = symbolsInOrder(graph);
    for (size_t i = 0; i < own.size(); ++i) {
      const Sym& name = i < names.size() ? names[i] : own[i];
      names_[own[i].asAtom()->name] = name;
      const Range range = own[i].asAtom()->range;
      ranges.push_back(fmt::format("{} in [{}, {}]", name.str(),
                                   range.min == -kUnbounded ? "-inf" : std::to_string(range.min),
                                   range.max == kUnbounded ? "inf" : std::to_string(range.max)));
    }
    for (const Guard& guard : graph.guards) guards.insert(renamed(guard.condition).str());
    for (const auto& node : graph.nodes()) {
      Vertex vertex{.group = static_cast<int>(node->kind)};
      Facts& known = facts.emplace_back();
      describe(node->annotation, known);
      known[Operator] = node->kind == Node::Kind::CallFunction ? node->target : kNodeKindNames[node->kind];
      known[Arguments] = argumentsOf(*node, vertex.inputs);
      if (node->kind == Node::Kind::Placeholder && numbersInputs)
        known[Arguments] = fmt::format("input {}", vertices.size());
      if (node->kind == Node::Kind::GetAttr && readsWeights) known[Weights] = digestOf(node->target);
      known[Order] = orderOf(*node, vertex.inputs);
      vertex.kind = std::hash<std::string>()(known[Operator]);
      for (const std::string& fact : known)
        vertex.label = combineHash(vertex.label, std::hash<std::string>()(fact));
      positions_[node.get()] = vertices.size();
      vertices.push_back(std::move(vertex));
    }
  }

  std::vector<Vertex> vertices;
  std::vector<Facts> facts;
  std::vector<std::string> ranges;
  std::set<std::string> guards;

 private:
  Sym renamed(const Sym& size) const {
    if (size.isConstant()) return size;
    return substitute(size, [&](const Atom& leaf) {
      return names_.contains(leaf.name) ? std::optional(names_.at(leaf.name)) : std::nullopt;
    });
  }

  /// The items of a list are described by the nodes that take them.
  void describe(const Annotation& given, Facts& known) const {
    if (given.kind == Annotation::Kind::Int || given.kind == Annotation::Kind::Bool)
      known[Sizes] = renamed(given.scalar).str();
    if (given.kind != Annotation::Kind::Tensor) return;
    const TensorMeta& meta = given.tensor;
    std::vector<std::string> sizes;
    std::vector<std::string> strides;
    for (size_t dim = 0; dim < meta.sizes.size(); ++dim) {
      sizes.push_back(renamed(meta.sizes[dim]).str());
      strides.push_back(meta.sizes[dim] == 1 ? "_" : renamed(meta.strides[dim]).str());
    }
    known[Type] = shortName(meta.dtype);
    known[Sizes] = fmt::format("[{}]", fmt::join(sizes, ", "));
    if (given.stridesKnown)
      known[Strides] = meta.isContiguous() ? "contiguous" : fmt::format("[{}]", fmt::join(strides, ", "));
    known[Place] = meta.device.str();
    known[Subclass] = meta.subclass.empty()  ? "Tensor"
                      : given.detail.empty() ? meta.subclass
                                             : fmt::format("{}({})", meta.subclass, given.detail);
  }

  /// Arguments go by name and defaults are left out, so that it does not matter how a call is written.
  std::string argumentsOf(const Node& node, std::vector<size_t>& inputs) const {
    Keywords named;
    const auto* op =
        node.kind == Node::Kind::CallFunction ? OperatorTable::builtin().find(node.target) : nullptr;
    const Args bound = op != nullptr ? op->schema.bind(node.args, node.keywords) : node.args;
    for (size_t i = 0; i < bound.size(); ++i) {
      const bool isWrite =
          node.kind == Node::Kind::Output && graph_.outputs.at(i).kind != OutputSpec::Kind::Result;
      if (op == nullptr || op->schema.parameters[i].defaultValue != bound[i])
        named.push_back({op != nullptr && !bound[i].is<Node*>() ? op->schema.parameters[i].name
                         : isWrite                              ? writtenBy(graph_.outputs[i])
                                                                : "",
                         bound[i]});
    }
    if (op == nullptr) {
      const auto first = named.insert(named.end(), node.keywords.begin(), node.keywords.end());
      std::ranges::sort(first, named.end(), {}, &Keyword::name);
    }
    static Node blank{.name = "_"};
    std::vector<std::string> texts;
    for (const auto& [name, value] : named) {
      texts.push_back(
          name + (name.empty() ? "" : "=") + printArg(value.mapLeaves([&](const Arg& leaf) -> Arg {
            if (leaf.is<Node*>()) inputs.push_back(positions_.at(leaf.toNode()));
            return leaf.is<Node*>() ? Arg(&blank) : leaf.is<Sym>() ? Arg(renamed(leaf.toSym())) : leaf;
          })));
    }
    return fmt::format("({})", fmt::join(texts, ", "));
  }

  std::string writtenBy(const OutputSpec& write) const {
    if (write.kind == OutputSpec::Kind::AttributeWrite) return "state";
    const std::vector<Node*> inputs = graph_.placeholders();
    return fmt::format("input_{}", std::ranges::find(inputs, write.name, &Node::target) - inputs.begin());
  }

  std::string digestOf(const std::string& name) const {
    const auto found = graph_.attributes.find(name);
    if (found == graph_.attributes.end() || !found->second.tensor.hasData()) return {};
    Hasher hasher;
    const Tensor rows = toRowMajor(found->second.tensor);
    hasher.addBytes(rows.bytes());
    return "digest " + hasher.finish().substr(0, 16);
  }

  /// Order matters between a write and the calls that use its memory, and among draws of random numbers.
  std::string orderOf(const Node& node, const std::vector<size_t>& inputs) {
    const auto* op = OperatorTable::builtin().find(node.target);
    const bool isView =
        !inputs.empty() &&
        (node.target == kGetItem ||
         (op != nullptr && op->schema.text.find("(a", op->schema.text.rfind("->")) != std::string::npos));
    const Arg* out = findArgument(node, "out");
    const size_t written = out != nullptr && out->is<Node*>() ? inputs.back()
                           : inputs.empty()                   ? 0
                                                              : inputs.front();
    roots_.push_back(isView ? roots_[written] : roots_.size());
    const bool writes =
        !inputs.empty() && (isWriting(node) || (op == nullptr && familyOf(node).ends_with('_')));
    int seen = 0;
    for (const size_t input : inputs) seen += writes_[roots_[input]];
    if (writes) ++writes_[roots_[written]];
    if (node.kind != Node::Kind::CallFunction || (isView && !writes)) return {};
    return fmt::format("after {} writes to its arguments{}", seen,
                       drawsNumbers(node) ? fmt::format(" and {} draws", draws_++) : "");
  }

  const Graph& graph_;
  std::map<std::string, Sym> names_;
  std::unordered_map<const Node*, size_t> positions_;
  std::vector<size_t> roots_;
  std::unordered_map<size_t, int> writes_;
  int draws_ = 0;
};

bool hasWeights(const Graph& graph) {
  return std::ranges::any_of(graph.attributes,
                             [](const auto& named) { return named.second.tensor.hasData(); });
}

void addChanges(const Graph& a, const Graph& b, const std::string& path, std::vector<Change>& changes) {
  const std::vector<Sym> names = symbolsInOrder(a);
  const bool numbersInputs = a.placeholders().size() == b.placeholders().size();
  const Description ours(a, names, numbersInputs, hasWeights(b));
  const Description theirs(b, names, numbersInputs, hasWeights(a));
  Change whole{.subgraph = path};
  const auto note = [&](const char* aspect, const auto& before, const auto& after) {
    const auto spell = [](const auto& items) {
      return items.empty() ? "none" : fmt::format("{}", fmt::join(items, ", "));
    };
    if (before != after) whole.details.push_back({aspect, spell(before), spell(after)});
  };
  note("ranges", ours.ranges, theirs.ranges);
  note("guards", ours.guards, theirs.guards);
  if (!whole.details.empty()) changes.push_back(whole);

  const std::vector<size_t> partners = pairVertices(ours.vertices, theirs.vertices);
  std::vector<size_t> origins(b.nodes().size(), kUnpaired);
  for (size_t i = 0; i < partners.size(); ++i) {
    if (partners[i] != kUnpaired) origins[partners[i]] = i;
  }
  size_t passed = 0;
  for (size_t j = 0; j < origins.size(); ++j) {
    const size_t i = origins[j];
    Change change{i == kUnpaired ? nullptr : a.nodes()[i].get(), b.nodes()[j].get(), {}, path};
    if (i == kUnpaired) {
      changes.push_back(change);
      continue;
    }
    for (; passed < i; ++passed) {
      if (partners[passed] == kUnpaired) changes.push_back({a.nodes()[passed].get(), nullptr, {}, path});
    }
    for (size_t aspect = 0; aspect < AspectCount; ++aspect) {
      const std::string& before = ours.facts[i][aspect];
      const std::string& after = theirs.facts[j][aspect];
      if (before != after && !before.empty() && !after.empty())
        change.details.push_back({std::string(kAspectNames[aspect]), before, after});
    }
    const std::vector<size_t>& first = ours.vertices[i].inputs;
    const std::vector<size_t>& second = theirs.vertices[j].inputs;
    for (size_t slot = 0; slot < std::min(first.size(), second.size()); ++slot) {
      // A node that was added or removed explains its own edges.
      if (partners[first[slot]] != second[slot] && partners[first[slot]] != kUnpaired &&
          origins[second[slot]] != kUnpaired)
        change.details.push_back({"inputs", a.nodes()[first[slot]]->name, b.nodes()[second[slot]]->name});
    }
    if (!change.details.empty()) changes.push_back(change);
    if (change.after->kind == Node::Kind::GetAttr && a.subgraphs.contains(change.before->target) &&
        b.subgraphs.contains(change.after->target))
      addChanges(*a.subgraphs.at(change.before->target), *b.subgraphs.at(change.after->target),
                 path + (path.empty() ? "" : ".") + change.after->target, changes);
  }
}

std::string jsonOf(const Node* node) {
  if (node == nullptr) return "null";
  return jsonObject({{"name", jsonString(node->name)},
                     {"statement", jsonString(statementOf(*node))},
                     {"file", jsonString(node->source.file)},
                     {"line", std::to_string(node->source.line)},
                     {"module", jsonString(node->source.module)}});
}

}  // namespace

std::vector<Change> findChanges(const Graph& before, const Graph& after) {
  std::vector<Change> changes;
  addChanges(before, after, "", changes);
  return changes;
}

std::string printChange(const Change& change) {
  std::string text =
      fmt::format("# {}{}{}\n", change.kind(), change.subgraph.empty() ? "" : " in ", change.subgraph);
  for (const auto& [mark, node] : {std::pair('-', change.before), {'+', change.after}}) {
    const std::string source = node != nullptr ? node->source.str() : "";
    if (node != nullptr)
      text += fmt::format("{} {}{}{}\n", mark, statementOf(*node), source.empty() ? "" : "  # ", source);
  }
  for (const auto& [aspect, before, after] : change.details)
    text += fmt::format("  {}: {} -> {}\n", aspect, before, after);
  return text;
}

std::string jsonOf(const Change& change) {
  std::vector<std::string> details;
  for (const auto& [aspect, before, after] : change.details)
    details.push_back(jsonObject(
        {{"aspect", jsonString(aspect)}, {"before", jsonString(before)}, {"after", jsonString(after)}}));
  return jsonObject({{"kind", jsonString(change.kind())},
                     {"subgraph", jsonString(change.subgraph)},
                     {"before", jsonOf(change.before)},
                     {"after", jsonOf(change.after)},
                     {"details", jsonArray(details)}});
}

}  // namespace ingot
