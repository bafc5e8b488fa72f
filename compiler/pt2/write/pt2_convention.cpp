// Recursion is bounded by Json::kMaxDepth.
#include "compiler/pt2/write/pt2_convention.h"

#include <nlohmann/json.hpp>

#include "ir/formats/json/json.h"
#include "ir/support/error.h"

namespace ingot::pt2 {
namespace {

/// The order of a dict's keys is that of the leaves.
using Tree = nlohmann::ordered_json;

Tree container(const std::string& type, const std::string& context, const Tree& children) {
  return {{"type", type}, {"context", context}, {"children_spec", children}};
}

Arg constantOf(const Tree& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number() || value == "Infinity" || value == "-Infinity" || value == "NaN")
    return Json::parse(value.dump()).toDouble();
  return value.is_null() ? Arg() : Arg(value.get<std::string>());
}

class SpecWriter {
 public:
  Tree spec(const Tree& tree, std::vector<Leaf>& leaves) {
    if (!tree.is_object() || tree.contains("constant")) {
      leaves.push_back(tree.is_string()
                           ? Leaf{.name = tree.get<std::string>()}
                           : Leaf{.constant = tree.is_null() ? Arg() : constantOf(tree.at("constant"))});
      return {{"type", nullptr}, {"context", nullptr}, {"children_spec", Tree::array()}};
    }
    const std::string kind = tree.contains("dict") ? "dict" : tree.contains("list") ? "list" : "tuple";
    const std::string type = tree.value("type", "builtins." + kind);
    if (type.starts_with("subclass ")) fail("a .pt2 cannot take or return the tensors inside a subclass");
    Tree children = Tree::array();
    Tree keys = Tree::array();
    for (const auto& item : tree.at(kind).items()) {
      keys.push_back(item.key());
      children.push_back(spec(item.value(), leaves));
    }
    if (tree.contains("fields")) {
      namedTuples[type] = {{"field_names", tree.at("fields")}};
      return container("collections.namedtuple", type, children);
    }
    if (kind != "dict") return container(type, "null", children);
    keys = tree.value("keys", keys);
    // A dataclass also lists its fields that are None.
    const bool isMapping = type.ends_with("ict") || type.starts_with("transformers.");
    return container(type, (isMapping ? keys : Tree::array({keys, Tree::array()})).dump(), children);
  }

  Tree namedTuples = Tree::object();
};

Tree parsed(const std::string& text) { return Json::parse(text).isNull() ? Tree() : Tree::parse(text); }

Tree inputTreeOf(const Graph& graph) {
  if (!graph.convention.inputTree.empty()) return parsed(graph.convention.inputTree);
  Tree tree = {{"args", Tree::array()}, {"kwargs", Tree::object()}, {"names", Tree::array()}};
  for (const Node* input : graph.placeholders()) {
    tree["args"].push_back(input->target);
    tree["names"].push_back(input->name);
  }
  return tree;
}

Tree outputTreeOf(const Graph& graph) {
  if (!graph.convention.outputTree.empty()) return parsed(graph.convention.outputTree);
  Tree names = Tree::array();
  for (const OutputSpec& output : graph.outputs) {
    if (output.kind == OutputSpec::Kind::Result) names.push_back(output.name);
  }
  return names.size() == 1 ? names[0] : Tree{{"tuple", names}};
}

Convention describe(const Graph& graph) {
  Convention convention;
  SpecWriter writer;
  const Tree call = inputTreeOf(graph);
  const Tree both = {{"tuple", Tree::array({{{"tuple", call.at("args")}}, {{"dict", call.at("kwargs")}}})}};
  Tree signature = {{"inputs", Tree::array()}, {"outputs", Tree::array()}};
  signature["in_spec"] = Tree::array({1, writer.spec(both, convention.inputs)}).dump();
  signature["out_spec"] = Tree::array({1, writer.spec(outputTreeOf(graph), convention.results)}).dump();
  if (call.contains("names")) {
    Tree& names = signature["forward_arg_names"] = call.at("names");
    for (const auto& keyword : call.at("kwargs").items()) names.push_back(keyword.key());
  }
  convention.signature = signature.dump();
  convention.namedTuples = writer.namedTuples.dump();
  return convention;
}

}  // namespace

Convention describeConvention(const Graph& graph) {
  try {
    return describe(graph);
  } catch (const Tree::exception& error) {
    fail("the calling convention is malformed: {}", error.what());
  }
}

}  // namespace ingot::pt2
