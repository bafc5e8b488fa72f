#include "compiler/pt2/read/pt2_graph.h"

#include <algorithm>
#include <array>

#include "ir/graph/stored_graph.h"
#include "ir/support/error_context.h"

// Recursion is bounded by Json::kMaxDepth.
namespace ingot::pt2 {
namespace {

/// The tag of the items of a list-valued Argument; empty for any other.
std::string_view itemTag(std::string_view tag) {
  static constexpr auto kLists = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"as_tensors", "as_tensor"},
       {"as_ints", "as_int"},
       {"as_floats", "as_float"},
       {"as_bools", "as_bool"},
       {"as_strings", "as_string"},
       {"as_sym_ints", "as_sym_int"},
       {"as_sym_bools", "as_sym_bool"},
       {"as_sym_floats", "as_sym_float"},
       {"as_optional_tensors", "as_optional_tensor"},
       {"as_nested_tensors", "as_tensors"},
       {"as_int_lists", "as_ints"},
       {"as_float_lists", "as_floats"}});
  for (const auto& [list, item] : kLists) {
    if (list == tag) return item;
  }
  return {};
}

bool isSymbolic(std::string_view tag) {
  return tag == "as_sym_int" || tag == "as_sym_bool" || tag == "as_sym_float";
}

std::string normalizedTarget(std::string_view target) {
  constexpr std::string_view kPrefix = "torch.ops.";
  if (target.starts_with(kPrefix)) target.remove_prefix(kPrefix.size());
  if (target.starts_with("_operator.")) target.remove_prefix(1);
  return std::string(target);
}

bool isKeyword(const Json& input) {
  constexpr int64_t kKeyword = 2;
  const std::optional<Json> kind = input.find("kind");
  return kind && kind->toInt() == kKeyword;
}

// A higher-order operator that returns a tuple of one is stored like one that returns the item.
bool yieldsOneItemTuple(const Json& serialized, const Node& node) {
  const std::optional<Json> isSingle = serialized.find("is_hop_single_tensor_return");
  return node.target.starts_with("higher_order.") && !(isSingle && isSingle->toBool());
}

}  // namespace

Arg GraphReader::addInput(const Json& argument) {
  Value value = describe(argument);
  if (value.name.empty()) return arg(argument);
  return define({.kind = Node::Kind::Placeholder,
                 .name = value.name,
                 .target = value.name,
                 .annotation = std::move(value.annotation)});
}

void GraphReader::addAttribute(const std::string& name, std::string target, AttributeLoader load) {
  pending_[name] = {std::move(target), std::move(load)};
}

void GraphReader::addCalls() {
  for (const Json& node : serialized_["nodes"].items()) {
    withContext(fmt::format("node {}", node.stringOr("name", node["target"].toString())),
                [&] { addCall(node); });
  }
  source_ = {};
}

void GraphReader::addUnusedAttributes() {
  for (const auto& [name, pending] : pending_) {
    const std::optional<Json> recorded = serialized_["tensor_values"].find(name);
    if (!recorded || graph_.attributes.contains(pending.target)) continue;
    graph_.unusedAttributes[pending.target] = pending.load(sizes_.tensor(*recorded).tensor);
  }
}

Arg GraphReader::arg(const Json& argument) {
  const Json member = argument.onlyMember();
  return tagged(member.key(), member);
}

Arg GraphReader::tagged(std::string_view tag, const Json& value) {
  if (const std::string_view item = itemTag(tag); !item.empty()) {
    Args items;
    for (const Json& element : value.items()) items.push_back(tagged(item, element));
    return items;
  }
  if (tag == "as_tensor") return lookUp(value["name"].toString());
  if (tag == "as_name") return lookUp(value.toString());
  if (tag == "as_optional_tensor" || isSymbolic(tag)) return arg(value);
  if (tag == "as_none") return {};
  if (tag == "as_int") return value.isBool() ? Arg(value.toBool()) : Arg(value.toInt());
  if (tag == "as_float") return value.toDouble();
  if (tag == "as_bool") return value.toBool();
  if (tag == "as_string" || tag == "as_operator") return value.toString();
  if (tag == "as_scalar_type") return readDType(value);
  if (tag == "as_memory_format") return readMemoryFormat(value);
  if (tag == "as_layout") return readLayout(value);
  if (tag == "as_device") return readDevice(value);
  if (tag == "as_graph") return subgraph(value);
  // An Arg cannot hold these. As text they still print, and no operator mistakes them for a value.
  if (tag == "as_complex")
    return fmt::format("complex({}, {})", value["real"].toDouble(), value["imag"].toDouble());
  if (tag == "as_custom_obj" || tag == "as_string_to_argument") return value.dump();
  fail("arguments of the kind {} are not known; the file may come from a newer PyTorch than this Ingot reads",
       tag);
}

Node* GraphReader::lookUp(const std::string& name) {
  if (const auto found = scope_.find(name); found != scope_.end()) return found->second;
  const auto pending = pending_.find(name);
  if (pending == pending_.end()) fail("the value {} is used before it is defined", name);
  const auto& [target, load] = pending->second;
  Annotation annotation = sizes_.tensor(serialized_["tensor_values"][name]);
  if (!graph_.attributes.contains(target)) graph_.attributes[target] = load(annotation.tensor);
  return define({.kind = Node::Kind::GetAttr,
                 .name = name,
                 .target = target,
                 .annotation = std::move(annotation),
                 .source = source_});
}

Node* GraphReader::subgraph(const Json& argument) {
  if (depth_ >= kMaxSubgraphDepth) fail("subgraphs nest deeper than {} levels", kMaxSubgraphDepth);
  const Json serialized = argument["graph"];
  Graph graph;
  GraphReader reader(serialized, sizes_, graph, depth_ + 1);
  for (const Json& input : serialized["inputs"].items()) {
    const Arg value = reader.addInput(input);
    // Operands are passed by position, so a constant one needs its placeholder too.
    if (value.is<Node*>()) continue;
    Node* unused = graph.append(
        {.kind = Node::Kind::Placeholder, .name = "constant", .annotation = Annotation::of(value)});
    unused->target = unused->name;
  }
  reader.addCalls();
  Args results;
  for (const Json& output : serialized["outputs"].items()) results.push_back(reader.arg(output));
  graph.outputs = positionalOutputs(results.size());
  graph.append({.kind = Node::Kind::Output, .args = std::move(results)});

  const std::string& name = argument["name"].toString();
  graph_.subgraphs.try_emplace(name, std::make_shared<const Graph>(std::move(graph)));
  return graph_.append({.kind = Node::Kind::GetAttr, .target = name, .source = source_});
}

GraphReader::Value GraphReader::describe(const Json& argument) {
  const Json member = argument.onlyMember();
  return describe(member.key(), member);
}

// Only tensors and symbolic scalars have names.
GraphReader::Value GraphReader::describe(std::string_view tag, const Json& value) {
  if (tag == "as_optional_tensor") return describe(value);
  if (tag == "as_tensor") {
    const std::string& name = value["name"].toString();
    return {name, sizes_.tensor(serialized_["tensor_values"][name])};
  }
  if (isSymbolic(tag) && value.onlyMember().key() == "as_name") {
    const std::string& name = value.onlyMember().toString();
    if (tag == "as_sym_float") return {name, {.kind = Annotation::Kind::Float}};
    return {name,
            sizes_.scalar(serialized_[tag == "as_sym_int" ? "sym_int_values" : "sym_bool_values"][name])};
  }
  const std::string_view item = itemTag(tag);
  if (item.empty())
    return {.annotation = tag == "as_graph" ? Annotation() : Annotation::of(tagged(tag, value))};
  Annotation list{.kind = Annotation::Kind::List};
  for (const Json& element : value.items()) list.items.push_back(describe(item, element).annotation);
  return {.annotation = std::move(list)};
}

void GraphReader::addCall(const Json& serialized) {
  const std::optional<Json> metadata = serialized.find("metadata");
  source_ = metadata ? readSource(*metadata) : SourceInfo();
  Node node{.name = serialized.stringOr("name"),
            .target = normalizedTarget(serialized["target"].toString()),
            .source = source_};
  for (const Json& input : serialized["inputs"].items()) {
    Arg value = arg(input["arg"]);
    if (isKeyword(input) || !node.keywords.empty()) {
      node.keywords.push_back({input["name"].toString(), std::move(value)});
      if (!python::isIdentifier(node.keywords.back().name))
        fail("'{}' is not a name for an argument", node.keywords.back().name);
    } else {
      node.args.push_back(std::move(value));
    }
  }

  const std::vector<Json> outputs = serialized["outputs"].items();
  Value only = outputs.size() == 1 ? describe(outputs[0]) : Value();
  const bool isList = only.annotation.kind == Annotation::Kind::List;
  if (outputs.size() > 1 || (!isList && yieldsOneItemTuple(serialized, node))) {
    node.annotation.kind = Annotation::Kind::List;
    for (const Json& output : outputs) node.annotation.items.push_back(describe(output).annotation);
    Node* tuple = graph_.append(std::move(node));
    for (size_t i = 0; i < outputs.size(); ++i)
      addItem(tuple, i, outputs[i].onlyMember().key(), outputs[i].onlyMember());
  } else if (only.name.empty()) {
    node.annotation = outputs.empty() ? Annotation::of(Arg()) : std::move(only.annotation);
    Node* added = graph_.append(std::move(node));
    if (isList) addItems(added, outputs[0].onlyMember().key(), outputs[0].onlyMember());
  } else {
    node.name = only.name;
    node.annotation = std::move(only.annotation);
    define(std::move(node));
  }
}

// The file names the items of a result directly, where FX has getitem nodes.
void GraphReader::addItem(Node* list, size_t index, std::string_view tag, const Json& value) {
  Value item = describe(tag, value);
  const bool isList = item.annotation.kind == Annotation::Kind::List;
  Node node{.name = item.name,
            .target = std::string(kGetItem),
            .args = {list, index},
            .annotation = std::move(item.annotation),
            .source = source_};
  if (isList) {
    addItems(graph_.append(std::move(node)), tag, value);
  } else if (!item.name.empty()) {
    define(std::move(node));
  }
}

void GraphReader::addItems(Node* list, std::string_view tag, const Json& value) {
  const std::vector<Json> items = value.items();
  for (size_t i = 0; i < items.size(); ++i) addItem(list, i, itemTag(tag), items[i]);
}

Node* GraphReader::define(Node node) {
  const std::string name = node.name;
  Node* added = graph_.append(std::move(node));
  if (!scope_.emplace(name, added).second) fail("the value {} is defined twice", name);
  return added;
}

}  // namespace ingot::pt2
