#include "compiler/pt2/read/pt2_convention.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/formats/text/call_syntax.h"
#include "ir/support/error.h"

// Recursion is bounded by Json::kMaxDepth.
namespace ingot::pt2 {
namespace {

using Path = std::vector<std::string>;

Json rootSignature(const Json& module) {
  for (const Json& entry : module["module_call_graph"].items()) {
    if (entry["fqn"].toString().empty()) return entry["signature"];
  }
  fail("the file does not say how the model is called");
}

Json parseSpec(const Json& text) {
  const std::vector<Json> versionAndSpec = Json::parse(text.toString()).items();
  if (versionAndSpec.size() != 2 || versionAndSpec[0].toInt() != 1)
    fail("the pytree format of {} is not known", text.key());
  return versionAndSpec[1];
}

/// The keys of a dict, a dataclass or a ModelOutput, and nothing for a sequence.
std::optional<std::vector<Json>> keysOf(const Json& spec, size_t count) {
  std::optional<Json> context = spec.find("context");
  if (context && context->isString() && context->toString().starts_with('['))
    context = Json::parse(context->toString());
  if (context && context->isObject()) context = context->find("dict_context");
  if (!context || !context->isArray()) return std::nullopt;
  std::vector<Json> keys = context->items();
  // A dataclass lists the fields that hold something, then those that are None.
  const bool isDict = spec["type"].toString().ends_with("ict");
  if (!isDict && keys.size() == 2 && keys[0].isArray()) keys = keys[0].items();
  if (keys.size() != count) return std::nullopt;
  return keys;
}

std::string nameOf(const Json& key) { return key.isString() ? key.toString() : key.dump(); }

/// The names of an object's members do not show that they were numbers.
void addOriginalKeys(JsonMembers& tree, const std::vector<Json>& keys) {
  const auto isScalar = [](const Json& key) { return !key.isArray() && !key.isObject(); };
  if (std::ranges::all_of(keys, &Json::isString) || !std::ranges::all_of(keys, isScalar)) return;
  std::vector<std::string> items(keys.size());
  std::ranges::transform(keys, items.begin(), &Json::dump);
  tree.emplace_back("keys", jsonArray(items));
}

std::string constantTree(const Arg& value) {
  if (value.isNone()) return "null";
  std::string text = jsonString(value.is<std::string>() ? value.toString() : printArg(value));
  if (value.is<bool>()) text = jsonBool(value.toBool());
  if (value.is<Sym>()) text = value.toSym().str();
  if (value.is<double>()) text = jsonFloat(value.toDouble());
  return jsonObject({{"constant", text}});
}

/// Turns specs into Ingot's trees, taking the leaves in order.
class TreeWalker {
 public:
  /// Gives the name of a leaf that is a node. `fields` is like `path`, but names the items of named tuples.
  using Visit = std::function<std::string(const Arg& leaf, const Path& path, const Path& fields)>;

  TreeWalker(Json module, const Args& leaves, Visit visit)
      : module_(std::move(module)), leaves_(leaves), visit_(std::move(visit)) {}

  std::string walk(const Json& spec, const std::string& step, const std::string& field) {
    path_.push_back(step);
    fields_.push_back(field);
    std::string tree = spec.find("type") ? container(spec) : leaf();
    path_.pop_back();
    fields_.pop_back();
    return tree;
  }

  void expectAllTaken() const {
    if (next_ != leaves_.size())
      fail("the calling convention has {} values, but the graph has {}", next_, leaves_.size());
  }

 private:
  std::string leaf() {
    if (next_ == leaves_.size()) fail("the calling convention has more values than the graph");
    const Arg& value = leaves_[next_++];
    const std::string name = visit_(value, path_, fields_);
    return value.is<Node*>() ? jsonString(name) : constantTree(value);
  }

  Path fieldsOf(const std::string& type) const {
    const std::optional<Json> definitions = module_.find("treespec_namedtuple_fields");
    const std::optional<Json> definition = definitions ? definitions->find(type) : std::nullopt;
    Path names;
    for (const Json& name : definition ? definition->itemsOf("field_names") : std::vector<Json>())
      names.push_back(name.toString());
    return names;
  }

  std::string container(const Json& spec) {
    const std::vector<Json> children = spec["children_spec"].items();
    const bool isNamedTuple = spec["type"].toString() == "collections.namedtuple";
    const std::string type = spec[isNamedTuple ? "context" : "type"].toString();
    const std::optional<std::vector<Json>> keys = keysOf(spec, children.size());
    const Path fields = fieldsOf(type);
    std::vector<std::string> items;
    JsonMembers members;
    for (size_t i = 0; i < children.size(); ++i) {
      const std::string step = keys ? nameOf((*keys)[i]) : std::to_string(i);
      items.push_back(walk(children[i], step, i < fields.size() ? fields[i] : step));
      members.emplace_back(step, items.back());
    }
    const bool isList = type == "builtins.list" || type.ends_with("immutable_list");
    JsonMembers tree = {{isList ? "list" : "tuple", jsonArray(items)}};
    if (keys) {
      tree = {{"dict", jsonObject(members)}};
      addOriginalKeys(tree, *keys);
    }
    if (!type.starts_with("builtins.") && !type.starts_with("torch.fx."))
      tree.emplace_back("type", jsonString(type));
    if (!keys && !fields.empty() && fields.size() == items.size()) {
      std::ranges::transform(fields, items.begin(), jsonString);
      tree.emplace_back("fields", jsonArray(items));
    }
    return jsonObject(tree);
  }

  Json module_;
  const Args& leaves_;
  Visit visit_;
  size_t next_ = 0;
  Path path_;
  Path fields_;
};

}  // namespace

InputNesting readInputNesting(const Json& module, const Args& leaves) {
  const Json signature = rootSignature(module);
  const std::vector<Json> parts = parseSpec(signature["in_spec"])["children_spec"].items();
  if (parts.size() != 2) fail("the inputs are not positional and keyword arguments");
  InputNesting nesting;
  TreeWalker walker(module, leaves, [&](const Arg& leaf, const Path& path, const Path& fields) {
    nesting.leavesByPath[path] = nesting.leavesByPath[fields] = leaf;
    return leaf.is<Node*>() ? leaf.toNode()->target : "";
  });

  const std::vector<Json> parameters = signature.itemsOf("forward_arg_names");
  std::vector<std::string> positional;
  std::vector<std::string> names;
  for (const Json& spec : parts[0]["children_spec"].items()) {
    const size_t i = positional.size();
    const std::string name = i < parameters.size() ? parameters[i].toString() : fmt::format("args_{}", i);
    positional.push_back(walker.walk(spec, name, name));
    names.push_back(jsonString(name));
  }
  const std::vector<Json> specs = parts[1]["children_spec"].items();
  Path keys;
  for (const Json& key : keysOf(parts[1], specs.size()).value_or(std::vector<Json>()))
    keys.push_back(nameOf(key));
  JsonMembers keywords;
  for (size_t i = 0; i < keys.size(); ++i)
    keywords.emplace_back(keys[i], walker.walk(specs[i], keys[i], keys[i]));
  walker.expectAllTaken();
  // A strict export's guards count the leaves instead.
  for (size_t i = 0; i < leaves.size(); ++i) {
    nesting.leavesByPath.try_emplace({"flat_args", std::to_string(i)}, leaves[i]);
  }

  JsonMembers tree = {{"args", jsonArray(positional)}, {"kwargs", jsonObject(keywords)}};
  if (parameters.size() >= names.size()) tree.emplace_back("names", jsonArray(names));
  nesting.tree = jsonObject(tree);
  return nesting;
}

OutputNesting readOutputNesting(const Json& module, const Args& leaves) {
  OutputNesting nesting;
  TreeWalker walker(module, leaves, [&](const Arg& /*leaf*/, const Path& path, const Path& /*fields*/) {
    return nesting.names.emplace_back(fmt::format("{}", fmt::join(path, ".")));
  });
  nesting.tree = walker.walk(parseSpec(rootSignature(module)["out_spec"]), "out", "out");
  walker.expectAllTaken();
  return nesting;
}

}  // namespace ingot::pt2
