#include "passes/analysis/arguments.h"

#include <algorithm>

#include "ir/dispatch/operator.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// Null if there is none.
const Parameter* parameterOf(const Node& call, std::string_view name, size_t& position) {
  const Operator* op = OperatorTable::builtin().find(call.target);
  if (op == nullptr || call.kind != Node::Kind::CallFunction) return nullptr;
  const std::vector<Parameter>& parameters = op->schema.parameters;
  position = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
  return position < parameters.size() ? &parameters[position] : nullptr;
}

}  // namespace

const Arg* findArgument(const Node& call, std::string_view name) {
  size_t position = 0;
  const Parameter* parameter = parameterOf(call, name, position);
  if (parameter == nullptr) return nullptr;
  if (position < call.args.size()) return &call.args[position];
  const auto keyword = std::ranges::find(call.keywords, name, &Keyword::name);
  if (keyword != call.keywords.end()) return &keyword->value;
  return parameter->defaultValue ? &*parameter->defaultValue : nullptr;
}

const Arg& argument(const Node& call, std::string_view name) {
  const Arg* found = findArgument(call, name);
  if (found == nullptr) fail("node {} ({}) has no argument '{}'", call.name, call.target, name);
  return *found;
}

void setArgument(Node& call, std::string_view name, Arg value) {
  size_t position = 0;
  const Parameter* parameter = parameterOf(call, name, position);
  INGOT_ASSERT(parameter != nullptr);
  const auto keyword = std::ranges::find(call.keywords, name, &Keyword::name);
  if (position < call.args.size()) {
    call.args[position] = std::move(value);
  } else if (keyword != call.keywords.end()) {
    keyword->value = std::move(value);
  } else if (position == call.args.size() && !parameter->keywordOnly) {
    call.args.push_back(std::move(value));
  } else {
    call.keywords.push_back({std::string(name), std::move(value)});
  }
}

}  // namespace ingot
