// Recursion is safe because readers bound the depth of sizes, arguments and subgraphs.
#include "compiler/pt2/write/pt2_graph.h"

#include <algorithm>

#include "ir/dispatch/operator.h"
#include "ir/graph/control_flow.h"
#include "ir/graph/symbols.h"
#include "ir/replay/replay.h"
#include "ir/support/error.h"
#include "passes/aten/passes.h"

namespace ingot::pt2 {
namespace {

std::string named(const std::string& name, const std::string& argument, bool isKeyword = false) {
  return jsonObject({{"name", jsonString(name)}, {"arg", argument}, {"kind", isKeyword ? "2" : "1"}});
}

std::string pythonTargetOf(const std::string& target) {
  if (target.starts_with("operator.")) return "_" + target;
  if (target.starts_with("python.") || target.starts_with("method."))
    fail("a .pt2 holds operators, not calls of Python");
  return target.starts_with("torch.") || target.starts_with("math.") ? target : "torch.ops." + target;
}

std::string asTensors(std::vector<std::string> tensors) {
  for (std::string& tensor : tensors) tensor = Json::parse(tensor).onlyMember().dump();
  return tagged("as_tensors", jsonArray(tensors));
}

/// `text` is "complex(1, -2.5)".
std::string complexArgument(const std::string& text) {
  char* rest = nullptr;
  const double real = std::strtod(text.c_str() + text.find('(') + 1, &rest);
  const double imaginary = *rest == ',' ? std::strtod(rest + 1, &rest) : 0;
  if (std::string_view(rest) != ")") fail("{} is not a complex number", text);
  return tagged("as_complex", jsonObject({{"real", jsonFloat(real)}, {"imag", jsonFloat(imaginary)}}));
}

std::string metadataOf(const SourceInfo& source) {
  JsonMembers members;
  if (!source.file.empty())
    members.emplace_back(
        "stack_trace", jsonString(fmt::format("File \"{}\", line {}, in {}\n    {}", source.file, source.line,
                                              source.function, source.code)));
  std::string stack = "L__self__,,torch.nn.modules.module.Module";
  const std::string& module = source.module;
  // PyTorch splits the stack at these characters.
  const bool isPlain = module.find_first_of(",;()[]") == std::string::npos;
  for (size_t end = 1; isPlain && end <= module.size(); ++end) {
    if (end == module.size() || module[end] == '.')
      stack += fmt::format(";L__self__{0},{0},torch.nn.modules.module.Module", module.substr(0, end));
  }
  members.emplace_back("nn_module_stack", jsonString(stack));
  return jsonObject(members);
}

}  // namespace

GraphWriter::GraphWriter(const Graph& graph, SizeWriter& sizes, const Pt2Origin& origin)
    : graph_(graph), sizes_(sizes), origin_(origin), guards_(graph.guards) {
  for (const auto& node : graph.nodes()) names_.insert(node->name);
}

std::string GraphWriter::freshName(const std::string& wanted) {
  std::string name;
  for (size_t suffix = names_.size(); name.empty() || !names_.insert(name).second; ++suffix)
    name = fmt::format("{}_{}", wanted, suffix);
  return name;
}

std::string GraphWriter::declare(const std::string& name, const Annotation& annotation) {
  using enum Annotation::Kind;
  const std::string reference = tagged("as_name", jsonString(name));
  const auto offer = [&](const Sym& size, const std::string& value, int64_t dim) {
    if (const Atom* symbol = determinedSymbol(size))
      sources_.try_emplace(symbol->name, Source{size, value, dim});
  };
  std::string argument;
  if (annotation.kind == Tensor) {
    tensors_.emplace_back(name, sizes_.tensor(annotation.tensor));
    argument = tagged("as_tensor", tagged("name", jsonString(name)));
    for (int64_t dim = 0; dim < annotation.tensor.rank(); ++dim)
      offer(annotation.tensor.sizes[dim], argument, dim);
  } else if (annotation.kind == Int) {
    integers_.emplace_back(name, sizes_.size(annotation.scalar));
    argument = tagged("as_sym_int", reference);
    offer(annotation.scalar, argument, -1);
  } else if (annotation.kind == Bool) {
    conditions_.emplace_back(name, sizes_.condition(annotation.scalar));
    argument = tagged("as_sym_bool", reference);
  } else if (annotation.kind == Float) {
    floats_.emplace_back(
        name,
        tagged("as_expr", tagged("expr_str", jsonString(fmt::format("Symbol('zuf{}')", floats_.size())))));
    argument = tagged("as_sym_float", reference);
  } else if (annotation.kind == None) {
    argument = tagged("as_none", "true");
  } else {
    fail("a .pt2 needs the dtype and sizes of {}", name);
  }
  return argument;
}

std::string GraphWriter::addAttribute(const std::string& target) {
  const auto& nodes = graph_.nodes();
  const auto use = std::ranges::find_if(
      nodes, [&](const auto& node) { return node->kind == Node::Kind::GetAttr && node->target == target; });
  std::string name = use != nodes.end() ? (*use)->name : freshName("attribute");
  attributes_[target] = declare(name, Annotation::of(graph_.attributes.at(target).tensor.meta()));
  return name;
}

std::string GraphWriter::addInput(const Node& placeholder) {
  return arguments_[&placeholder] = declare(placeholder.name, placeholder.annotation);
}

std::string GraphWriter::addCopy(const Node& tensor) {
  const std::string name = freshName("clone");
  std::string output = declare(name, Annotation::of(TensorMeta::contiguous(
                                         tensor.meta().dtype, tensor.meta().sizes, tensor.meta().device)));
  emit("torch.ops.aten.clone.default", name,
       {named("self", argument(const_cast<Node*>(&tensor))),
        named("memory_format", argument(MemoryFormat::Contiguous), true)},
       {output});
  return output;
}

void GraphWriter::emit(const std::string& target, const std::string& name, const Inputs& inputs,
                       const Inputs& outputs, std::string_view more) {
  JsonMembers members = {{"target", jsonString(target)},
                         {"name", jsonString(name)},
                         {"inputs", jsonArray(inputs)},
                         {"outputs", jsonArray(outputs)},
                         {"metadata", metadataOf(source_)}};
  if (!more.empty()) members.emplace_back("is_hop_single_tensor_return", more);
  nodes_.push_back(jsonObject(members));
}

std::string GraphWriter::compute(const std::string& target, const Inputs& operands, const Sym& value,
                                 bool isCondition) {
  const bool isSize = target == "aten.sym_size.int";
  const std::string name = freshName(isCondition ? "holds" : "size");
  std::string output =
      declare(name, {.kind = isCondition ? Annotation::Kind::Bool : Annotation::Kind::Int, .scalar = value});
  emit(pythonTargetOf(target), name,
       {named(isSize ? "self" : "a", operands[0]), named(isSize ? "dim" : "b", operands[1])}, {output});
  return output;
}

std::string GraphWriter::symbol(const Atom& atom, const Sym& value) {
  if (!sources_.contains(atom.name)) fail("no input or earlier result has the size {}", atom.name);
  const Source source = sources_.at(atom.name);
  std::string result = source.dim < 0
                           ? source.value
                           : compute("aten.sym_size.int", {source.value, size(source.dim)}, source.size);
  const int64_t offset = source.size.constantTerm();
  const int64_t factor = source.size.terms().front().coefficient;
  if (offset != 0) result = compute("operator.sub", {result, size(offset)}, source.size - offset);
  return factor == 1 ? result : compute("operator.floordiv", {result, size(factor)}, value);
}

std::string GraphWriter::size(const Atom& atom, const Sym& value) {
  using enum Atom::Kind;
  if (atom.isLeaf()) return symbol(atom, value);
  if (atom.kind == Zero || atom.kind == NonNegative) {
    const Sym shifted = atom.kind == Zero ? 1 - atom.a * atom.a : atom.a + 1;
    return compute("torch.sym_min", {size(max(shifted, 0)), size(1)}, value);
  }
  return compute(atom.kind == FloorDiv ? "operator.floordiv"
                 : atom.kind == Min    ? "torch.sym_min"
                                       : "torch.sym_max",
                 {size(atom.a), size(atom.b)}, value);
}

std::string GraphWriter::size(const Sym& value) {
  if (value.isConstant()) return tagged("as_int", value.str());
  if (const auto found = computed_.find(value); found != computed_.end()) return found->second;
  std::string result;
  Term first = value.terms().front();
  if (const Atom* atom = value.asAtom()) {
    result = size(*atom, value);
  } else if (const Sym part = Sym::sum({first}); part != value) {
    result = compute("operator.add", {size(part), size(value - part)}, value);
  } else {
    const Sym factor = Sym::of(first.factors.back());
    first.factors.pop_back();
    result = compute("operator.mul",
                     {size(factor), size(first.factors.empty() ? Sym(first.coefficient) : Sym::sum({first}))},
                     value);
  }
  return computed_[value] = result;
}

std::string GraphWriter::condition(const Sym& value) {
  if (value.isConstant()) return tagged("as_bool", jsonBool(value != 0));
  const Atom* atom = value.asAtom();
  if (atom != nullptr && (atom->kind == Atom::Kind::Zero || atom->kind == Atom::Kind::NonNegative))
    return compute(atom->kind == Atom::Kind::Zero ? "operator.eq" : "operator.ge", {size(atom->a), size(0)},
                   value, true);
  return compute("operator.ge", {size(value), size(1)}, value, true);
}

void GraphWriter::addGuards() {
  std::erase_if(guards_, [&](const Guard& guard) {
    if (!std::ranges::all_of(symbolsOf(guard.condition),
                             [&](const std::string& name) { return sources_.contains(name); }))
      return false;
    emit("torch.ops.aten._assert_scalar.default", freshName("guard"),
         {named("self", condition(guard.condition)), named("assert_msg", argument(guard.message))}, {});
    return true;
  });
}

std::string GraphWriter::list(const Args& items, std::string_view type) {
  std::vector<Json> values;
  std::set<std::string> tags;
  for (const Arg& item : items) {
    values.push_back(Json::parse(argument(item, type)));
    tags.emplace(values.back().onlyMember().key());
  }
  std::string tag = tags.empty() ? (type.starts_with("Tensor") ? "as_tensor" : "as_int") : *tags.rbegin();
  if (tags.contains("as_float") && tag == "as_int") tag = "as_float";
  if (tags.contains("as_none")) tag = "as_optional_tensor";
  const bool keepsTags = tag == "as_optional_tensor" || tag.starts_with("as_sym_");
  if (tags.size() > (keepsTags || tag == "as_float" ? 2 : 1) || (tag == "as_tensor" && tags.size() > 1))
    fail("a .pt2 cannot hold a list of values of several kinds");
  Inputs written;
  for (const Json& value : values)
    written.push_back(
        (keepsTags && !value.onlyMember().key().starts_with("as_sym_") ? value : value.onlyMember()).dump());
  if (tag == "as_ints" || tag == "as_floats")
    return tagged(tag.substr(0, tag.size() - 1) + "_lists", jsonArray(written));
  return tagged(tag == "as_tensors" ? "as_nested_tensors" : tag + "s", jsonArray(written));
}

std::string GraphWriter::argument(const Arg& value, std::string_view type) {
  if (value.isNone()) return tagged("as_none", "true");
  if (value.is<bool>()) return tagged("as_bool", jsonBool(value.toBool()));
  if (value.is<Sym>())
    return type.starts_with("bool") || type.starts_with("SymBool") ? condition(value.toSym())
                                                                   : size(value.toSym());
  if (value.is<double>()) return tagged("as_float", jsonFloat(value.toDouble()));
  if (value.is<std::string>()) {
    // Reading keeps what a graph cannot hold as text, where the operator takes no string.
    if (value.toString().starts_with("complex(") && !type.starts_with("str"))
      return complexArgument(value.toString());
    return tagged("as_string", jsonString(value.toString()));
  }
  if (value.is<Args>()) return list(value.toList(), type);
  if (!value.is<Node*>()) return enumerationArgument(value);
  const Node& node = *value.toNode();
  if (node.kind == Node::Kind::GetAttr && graph_.subgraphs.contains(node.target))
    return subgraph(node.target);
  if (node.kind == Node::Kind::GetAttr && attributes_.contains(node.target))
    return attributes_.at(node.target);
  if (!arguments_.contains(&node)) fail("a .pt2 has no place for the value {}", node.name);
  return arguments_.at(&node);
}

std::string GraphWriter::result(const Arg& value) {
  const Atom* atom = value.is<Sym>() ? value.toSym().asAtom() : nullptr;
  return argument(value,
                  atom != nullptr && (atom->kind == Atom::Kind::Zero || atom->kind == Atom::Kind::NonNegative)
                      ? "bool"
                      : "");
}

std::string GraphWriter::subgraph(const std::string& name) {
  const Graph graph = aten::recompose(*graph_.subgraphs.at(name));
  GraphWriter writer(graph, sizes_, origin_);
  Inputs inputs;
  for (const Node* input : graph.placeholders()) inputs.push_back(writer.addInput(*input));
  writer.addCalls();
  Inputs outputs;
  for (const Arg& value : graph.output().args) outputs.push_back(writer.result(value));
  const bool isLoopCondition = std::ranges::any_of(graph_.nodes(), [&](const auto& node) {
    if (!isControlFlow(*node)) return false;
    const ControlCall call = controlCallOf(graph_, *node);
    return call.kind == ControlCall::Kind::WhileLoop && call.first == graph_.subgraphs.at(name).get();
  });
  return tagged("as_graph", jsonObject({{"name", jsonString(name)},
                                        {"graph", writer.finish(inputs, outputs, isLoopCondition)}}));
}

GraphWriter::Inputs GraphWriter::inputsOf(const Node& node, const std::string& target) {
  const Operator* op = OperatorTable::builtin().find(node.target);
  const bool isHigherOrder = node.target.starts_with("higher_order.");
  const std::span<const Parameter> parameters =
      op != nullptr ? std::span(op->schema.parameters) : std::span<const Parameter>();
  const auto known = origin_.parameters.find(target);
  Inputs inputs;
  for (size_t i = 0; i < node.args.size(); ++i) {
    if (i < parameters.size()) {
      inputs.push_back(
          named(parameters[i].name, argument(node.args[i], parameters[i].type), parameters[i].keywordOnly));
    } else if (isHigherOrder) {
      inputs.push_back(named("", argument(node.args[i], i == 0 && isControlFlow(node) ? "bool" : "Tensor")));
    } else if (known != origin_.parameters.end() && i < known->second.size()) {
      inputs.push_back(named(known->second[i], argument(node.args[i])));
    } else {
      fail("a .pt2 names every argument, and this operator's names are not known; pass them by keyword");
    }
  }
  for (const auto& [name, value] : node.keywords) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    inputs.push_back(
        named(name, argument(value, parameter != parameters.end() ? parameter->type : ""), true));
  }
  return inputs;
}

// The file names the items of a result directly, where FX has getitem nodes.
void GraphWriter::declareResults(const Node& node, Inputs& outputs) {
  const std::vector<Annotation>& items = node.annotation.items;
  std::vector<const Node*> users(items.size());
  for (const auto& user : graph_.nodes()) {
    if (user->target == kGetItem && user->args[0].is<Node*>() && user->args[0].toNode() == &node)
      users[wrapDim(user->args[1].toInt(), std::ssize(items))] = user.get();
  }
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].kind != Annotation::Kind::List) {
      outputs.push_back(declare(users[i] == nullptr ? freshName("unused") : users[i]->name, items[i]));
      continue;
    }
    Inputs inner;
    if (users[i] != nullptr) {
      declareResults(*users[i], inner);
    } else {
      for (const Annotation& item : items[i].items) inner.push_back(declare(freshName("unused"), item));
      inner = {asTensors(inner)};
    }
    outputs.push_back(inner.front());
  }
  items_[&node] = outputs;
  const Operator* op = OperatorTable::builtin().find(node.target);
  const bool isList = op != nullptr ? op->schema.text.ends_with("[]")
                                    : items.size() == 1 && !node.target.starts_with("higher_order.");
  if (isList || node.target == kGetItem) outputs = {arguments_[&node] = asTensors(outputs)};
}

void GraphWriter::addCall(const Node& node) {
  source_ = node.source;
  if (node.target == kGetItem && node.args[0].is<Node*>() && items_.contains(node.args[0].toNode())) {
    const Inputs& items = items_.at(node.args[0].toNode());
    arguments_[&node] = items[wrapDim(node.args[1].toInt(), std::ssize(items))];
    return;
  }
  const std::string target = pythonTargetOf(node.target);
  const Inputs inputs = inputsOf(node, target);
  const bool isList = node.annotation.kind == Annotation::Kind::List;
  Inputs outputs;
  if (isList) {
    declareResults(node, outputs);
  } else if (arguments_[&node] = declare(node.name, node.annotation);
             node.annotation.kind != Annotation::Kind::None) {
    outputs = {arguments_[&node]};
  }
  emit(target, node.name, inputs, outputs, node.target.starts_with("higher_order.") ? jsonBool(!isList) : "");
}

void GraphWriter::addCalls() {
  addGuards();
  for (const auto& node : graph_.nodes()) {
    if (node->kind != Node::Kind::CallFunction) continue;
    try {
      addCall(*node);
    } catch (const Error& error) {
      failAt(*node, error.what());
    }
    addGuards();
  }
  if (!guards_.empty()) fail("no input or result has the sizes in the guard {}", guards_.front().message);
}

std::string GraphWriter::finish(const Inputs& inputs, const Inputs& outputs, bool returnsTensor) const {
  return jsonObject({{"inputs", jsonArray(inputs)},
                     {"outputs", jsonArray(outputs)},
                     {"nodes", jsonArray(nodes_)},
                     {"tensor_values", jsonObject(tensors_)},
                     {"sym_int_values", jsonObject(integers_)},
                     {"sym_bool_values", jsonObject(conditions_)},
                     {"sym_float_values", jsonObject(floats_)},
                     {"is_single_tensor_return", jsonBool(returnsTensor)}});
}

}  // namespace ingot::pt2
