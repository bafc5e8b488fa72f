#include "compiler/custom/operators.h"

#include <algorithm>

#include "compiler/custom/kernel_call.h"
#include "ir/replay/retrace.h"
#include "ir/support/error.h"
#include "ir/sym/authorship.h"

// NOLINTBEGIN(misc-no-recursion): readers bound the depth of subgraphs.
namespace ingot {
namespace {

Schema parseUserSchema(const std::string& text) {
  Schema schema = Schema::parse(text);
  if (OperatorTable::builtin().find(schema.target) != nullptr)
    fail("{} is built in, and cannot be defined again", schema.target);
  return schema;
}

/// A list where the schema returns a tuple or a list, and otherwise the one tensor.
Arg packResults(const Schema& schema, const std::vector<Tensor>& results) {
  const size_t arrow = schema.text.rfind("->");
  const std::string returns = arrow == std::string::npos ? "" : schema.text.substr(arrow);
  if (returns.find("[]") != std::string::npos) return results;
  const auto declared = static_cast<size_t>(std::ranges::count(returns, ',')) + 1;
  if (results.size() != declared)
    fail("{} declares {} results, but its shape function gives {}", schema.target, declared, results.size());
  return declared == 1 ? Arg(results[0]) : Arg(results);
}

std::vector<ResultType> resultTypes(const OperatorDefinition& definition, const Args& args) {
  const HandlerScope scope(metaHandler());
  const AuthorScope user(kUserCode);
  return definition.shape(mapTensors(args, [](const Tensor& tensor) {
    return Tensor::withoutData(TensorMeta::contiguous(tensor.dtype(), tensor.sizes(), tensor.device()));
  }));
}

void checkResults(const Schema& schema, const Arg& result, const std::vector<ResultType>& types) {
  std::string given;
  std::string promised;
  const auto describe = [](std::string& text, DType dtype, const Shape& sizes) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ", shortName(dtype), toString(sizes));
  };
  forEachTensor(result, [&](const Tensor& tensor) { describe(given, tensor.dtype(), tensor.sizes()); });
  for (const ResultType& type : types) describe(promised, type.dtype, type.sizes);
  if (given != promised)
    fail("the decomposition of {} gives {}, but its shape function gives {}", schema.target, given, promised);
}

std::vector<ResultType> recordedTypes(const Annotation& annotation) {
  std::vector<ResultType> types;
  const bool isList = annotation.kind == Annotation::Kind::List;
  for (const Annotation& item : isList ? std::span(annotation.items) : std::span(&annotation, 1)) {
    if (item.kind != Annotation::Kind::Tensor) fail("a kernel's results must be recorded as tensors");
    types.push_back({item.tensor.dtype, item.tensor.sizes});
  }
  return types;
}

/// Gives the operator whose body replaces a call, or nothing to keep the call.
using Lookup = std::function<std::optional<Operator>(const Node&)>;

class Expansion : public Retrace {
 public:
  Expansion(const Graph& graph, Lookup lookup)
      : Retrace(graph, Tracer::Level::Operators), lookup_(std::move(lookup)) {}

 private:
  Arg evaluate(const Graph& owner, const Node& node, const Resolver& resolve) override {
    const std::optional<Operator> op = lookup_(node);
    if (!op) return Retrace::evaluate(owner, node, resolve);
    tracer().setSource(node.source);
    Arg result = inlineNode(*op, node, resolve);
    passName(node, result);
    return result;
  }

  Lookup lookup_;
};

bool mentions(const Graph& graph, const std::function<bool(const std::string& target)>& isWanted) {
  return std::ranges::any_of(graph.nodes(), [&](const auto& node) { return isWanted(node->target); }) ||
         std::ranges::any_of(graph.subgraphs,
                             [&](const auto& sub) { return mentions(*sub.second, isWanted); });
}

}  // namespace

Operator defineOperator(OperatorDefinition definition) {
  const Schema schema = parseUserSchema(definition.schema);
  if (definition.decomposition) {
    if (definition.kernel != nullptr) fail("{} has both a decomposition and a kernel", schema.target);
    return {.schema = schema, .body = [schema, definition = std::move(definition)](const Args& args) {
              const AuthorScope user(kUserCode);
              Arg result = definition.decomposition(args);
              if (definition.shape) checkResults(schema, result, resultTypes(definition, args));
              return result;
            }};
  }
  if (!definition.shape) fail("{} needs a shape function or a decomposition", schema.target);
  checkKernelSchema(schema);
  return {.schema = schema, .body = [schema, definition = std::move(definition)](const Args& args) {
            return packResults(schema, callKernel(schema, args, resultTypes(definition, args),
                                                  definition.kernel, definition.user));
          }};
}

Graph expandOperators(const Graph& graph, const std::vector<Operator>& operators) {
  const auto find = [&](const std::string& target) -> std::optional<Operator> {
    const auto found =
        std::ranges::find_if(operators, [&](const Operator& op) { return op.schema.target == target; });
    return found == operators.end() ? std::nullopt : std::optional(*found);
  };
  // A decomposition may call other operators of the list, which the next round expands.
  Graph result = graph.clone();
  for (size_t round = 0; round < operators.size(); ++round) {
    if (!mentions(result, [&](const std::string& target) { return find(target).has_value(); })) break;
    result = Expansion(result, [&](const Node& node) { return find(node.target); }).trace();
  }
  return result;
}

Graph callKernels(const Graph& graph, const std::vector<std::string>& schemas) {
  // Only the names for now, so that a faulty schema fails no graph but one that uses it.
  std::map<std::string, std::string> known;
  for (const std::string& text : schemas)
    known.emplace(Schema::parse(text.substr(0, text.find('(')) + "()").target, text);
  if (!mentions(graph, [&](const std::string& target) { return known.contains(target); }))
    return graph.clone();
  const auto lookup = [&](const Node& node) -> std::optional<Operator> {
    if (!known.contains(node.target)) return std::nullopt;
    const Schema schema = parseUserSchema(known.at(node.target));
    checkKernelSchema(schema);
    return Operator{.schema = schema, .body = [schema, &node](const Args& args) {
                      return packResults(
                          schema, callKernel(schema, args, recordedTypes(node.annotation), nullptr, nullptr));
                    }};
  };
  return Expansion(graph, lookup).trace();
}

}  // namespace ingot
// NOLINTEND(misc-no-recursion)
