#include "ir/graph/graph.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "ir/dispatch/subclass_handler.h"
#include "ir/support/error.h"
#include "ir/support/interruption.h"

namespace ingot {
namespace {

/// Words that would change the meaning of graph text if a node were named so.
constexpr auto kReservedNames = std::to_array<std::string_view>(
    {"False",    "None",   "True",   "and",  "as",    "assert", "async",   "await",    "break", "class",
     "continue", "def",    "del",    "elif", "else",  "except", "finally", "for",      "from",  "global",
     "if",       "import", "in",     "inf",  "is",    "lambda", "nan",     "nonlocal", "not",   "or",
     "pass",     "raise",  "return", "self", "torch", "try",    "while",   "with",     "yield"});

/// "add" for "aten.add.Tensor" and "map" for "prim.map".
std::string_view nameFromTarget(const Node& node) {
  if (node.kind == Node::Kind::Output) return "output";
  std::string_view target = node.target;
  if (node.kind != Node::Kind::CallFunction) return target;
  target.remove_prefix(target.find('.') + 1);
  return target.substr(0, target.find('.'));
}

std::string asIdentifier(std::string_view wanted) {
  std::string name(wanted);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name.front())) != 0) name.insert(0, "_");
  if (std::ranges::find(kReservedNames, name) != kReservedNames.end()) name += "_1";
  return name;
}

}  // namespace

Annotation Annotation::of(TensorMeta meta) { return {.kind = Kind::Tensor, .tensor = std::move(meta)}; }

Annotation Annotation::of(const Arg& value) {
  if (value.isNone()) return {.kind = Kind::None};
  if (const auto* tensor = value.getIf<Tensor>())
    return {.kind = Kind::Tensor, .tensor = tensor->meta(), .detail = subclassDetail(*tensor)};
  if (value.is<bool>()) return {.kind = Kind::Bool, .scalar = value.toSym()};
  if (value.is<Sym>()) return {.kind = Kind::Int, .scalar = value.toSym()};
  if (value.is<double>()) return {.kind = Kind::Float};
  if (!value.is<Arg::List>()) return {};
  Annotation list{.kind = Kind::List};
  for (const Arg& item : value.toList()) list.items.push_back(of(item));
  return list;
}

const TensorMeta& Node::meta() const {
  if (annotation.kind != Annotation::Kind::Tensor) fail("node {} is not annotated as a tensor", name);
  return annotation.tensor;
}

void Node::forEachInput(const std::function<void(Node*)>& visit) const {
  const std::function<void(const Arg&)> visitLeaf = [&](const Arg& leaf) {
    if (leaf.is<Node*>()) visit(leaf.toNode());
  };
  for (const Arg& arg : args) arg.forEachLeaf(visitLeaf);
  for (const Keyword& keyword : keywords) keyword.value.forEachLeaf(visitLeaf);
}

void Node::replaceInputs(const std::function<Node*(Node*)>& replacement) {
  const std::function<Arg(const Arg&)> replaceLeaf = [&](const Arg& leaf) {
    return leaf.is<Node*>() ? Arg(replacement(leaf.toNode())) : leaf;
  };
  for (Arg& arg : args) arg = arg.mapLeaves(replaceLeaf);
  for (Keyword& keyword : keywords) keyword.value = keyword.value.mapLeaves(replaceLeaf);
}

Graph Graph::clone() const {
  Graph copy;
  copy.attributes = attributes;
  copy.unusedAttributes = unusedAttributes;
  copy.subgraphs = subgraphs;
  copy.outputs = outputs;
  copy.guards = guards;
  copy.convention = convention;
  copy.names_ = names_;
  std::unordered_map<const Node*, Node*> copies;
  for (const auto& node : nodes_) {
    Node* twin = copy.nodes_.emplace_back(std::make_unique<Node>(*node)).get();
    twin->replaceInputs([&](Node* input) { return copies.at(input); });
    copies.emplace(node.get(), twin);
  }
  return copy;
}

Node* Graph::append(Node node) {
  pollInterruption();
  node.name = uniqueName(node.name.empty() ? nameFromTarget(node) : node.name);
  return nodes_.emplace_back(std::make_unique<Node>(std::move(node))).get();
}

void Graph::eraseIf(const std::function<bool(const Node&)>& unwanted) {
  // Decide first: the test may look at a node's inputs, which erasing would already have freed.
  std::vector<bool> erased;
  erased.reserve(nodes_.size());
  for (const auto& node : nodes_) erased.push_back(unwanted(*node));
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (erased[i]) nodes_[i].reset();
  }
  std::erase(nodes_, nullptr);
}

std::vector<Node*> Graph::placeholders() const {
  std::vector<Node*> found;
  for (const auto& node : nodes_) {
    if (node->kind == Node::Kind::Placeholder) found.push_back(node.get());
  }
  return found;
}

Node& Graph::output() const {
  if (nodes_.empty() || nodes_.back()->kind != Node::Kind::Output) fail("the graph does not end in a return");
  return *nodes_.back();
}

std::string Graph::uniqueName(std::string_view wanted) {
  const std::string base = asIdentifier(wanted);
  std::string name = base;
  while (!names_.try_emplace(name, 1).second) name = fmt::format("{}_{}", base, names_[base]++);
  return name;
}

}  // namespace ingot
