#include "ir/dispatch/operator.h"

#include <algorithm>

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/storage_identity.h"
#include "ir/dispatch/storage_views.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"
#include "ir/sym/authorship.h"

namespace ingot {
namespace {

/// An `out` without elements takes the result's sizes.
Tensor storeInOut(const Tensor& out, const Tensor& result) {
  return storeResult(out.numel() == 0 ? handlerFor({out, result}).resized(out, result.sizes()) : out, result);
}

/// Whether a factory's result is for the meta device, and so should have no data.
bool asksForMetaDevice(const Args& args) {
  return std::ranges::any_of(
      args, [](const Arg& arg) { return arg.is<Device>() && arg.toDevice().type == "meta"; });
}

/// "aten::add" for "aten.add.Tensor".
std::string qualifiedName(std::string_view target) {
  const size_t dot = target.find('.');
  const std::string_view rest = target.substr(dot + 1);
  return fmt::format("{}::{}", target.substr(0, dot), rest.substr(0, rest.find('.')));
}

/// ".Tensor" for "aten.add.Tensor", and nothing for the default overload.
std::string_view overloadSuffix(std::string_view target) {
  const size_t dot = target.find('.', target.find('.') + 1);
  return dot == std::string_view::npos || target.ends_with(".default") ? "" : target.substr(dot);
}

std::string_view parameterText(std::string_view schema) {
  const size_t start = schema.find('(') + 1;
  return schema.substr(start, schema.rfind(") ->") - start);
}

}  // namespace

Tensor storeResult(const Tensor& destination, Tensor result) {
  if (!canCast(result.dtype(), destination.dtype())) {
    fail("the result is {}, which cannot be stored in a tensor of {}", torchName(result.dtype()),
         torchName(destination.dtype()));
  }
  checkSameSizes(destination.sizes(), result.sizes(), "the sizes of the written tensor and of the result");
  if (result.dtype() != destination.dtype())
    result = prim::map(ScalarOp::Cast, {result}, destination.dtype());
  return prim::write(destination, result);
}

OperatorTable::Entry OperatorTable::Entry::inPlace(std::string_view target) const {
  const Schema& pure = op_->schema;
  const std::string name = target.empty()
                               ? fmt::format("{}_{}", qualifiedName(pure.target), overloadSuffix(pure.target))
                               : fmt::format("{}{}", qualifiedName(target), overloadSuffix(target));
  const std::string_view parameters = parameterText(pure.text);
  INGOT_ASSERT(parameters.starts_with("Tensor "));
  table_->addUntyped(
      fmt::format("{}(Tensor(a!){}) -> Tensor(a!)", name, parameters.substr(parameters.find(' '))),
      [op = op_](const Args& args) {
        return storeResult(args[0].toTensor(), dispatch(*op, args).toTensor());
      });
  return *this;
}

OperatorTable::Entry OperatorTable::Entry::out(std::string_view overload) const {
  const Schema& pure = op_->schema;
  const bool hasStar = std::ranges::any_of(pure.parameters, &Parameter::keywordOnly);
  table_->addUntyped(fmt::format("{}.{}({}, {}Tensor(a!) out) -> Tensor(a!)", qualifiedName(pure.target),
                                 overload, parameterText(pure.text), hasStar ? "" : "*, "),
                     [op = op_](const Args& args) {
                       const Args inputs(args.begin(), args.end() - 1);
                       return storeInOut(args.back().toTensor(), dispatch(*op, inputs).toTensor());
                     });
  return *this;
}

OperatorTable::Entry OperatorTable::Entry::swapsStorage() const {
  table_->operators_.at(op_->schema.target).swapsStorage = true;
  return *this;
}

const OperatorTable& OperatorTable::builtin() {
  static const OperatorTable kTable = [] {
    OperatorTable table;
    for (int i = 0; i <= static_cast<int>(Primitive::Check); ++i)
      table.addPrimitive(static_cast<Primitive>(i));
    addStorageViews(table);
    addAtenOperators(table);
    return table;
  }();
  return kTable;
}

OperatorTable::Entry OperatorTable::addUntyped(std::string_view schema,
                                               std::function<Arg(const Args&)> body) {
  Schema parsed = Schema::parse(schema);
  std::string target = parsed.target;
  const auto [place, added] = operators_.try_emplace(
      std::move(target), Operator{.schema = std::move(parsed), .body = std::move(body)});
  if (!added) bug("the operator {} is defined twice", place->first);
  return {*this, place->second};
}

OperatorTable::Entry OperatorTable::addChecked(std::string_view schema, size_t parameterCount,
                                               std::function<Arg(const Args&)> body) {
  if (Schema::parse(schema).parameters.size() != parameterCount) {
    bug("the function for {} has {} parameters", schema, parameterCount);
  }
  return addUntyped(schema, std::move(body));
}

void OperatorTable::addPrimitive(Primitive primitive) {
  addUntyped(schemaOf(primitive), nullptr);
  operators_.find(targetOf(primitive))->second.primitive = primitive;
}

void OperatorTable::changeEach(const std::function<void(Operator&)>& change) {
  for (auto& [target, op] : operators_) change(op);
}

const Operator* OperatorTable::find(std::string_view target) const {
  const auto found = operators_.find(target);
  return found == operators_.end() ? nullptr : &found->second;
}

Arg call(const Operator& op, Args args, const Keywords& keywords, const std::source_location& where) {
  const AuthorScope own(kIngotCode);
  HandlerScope::noteCall(where);
  args = op.schema.bind(std::move(args), keywords);
  std::optional<HandlerScope> scope;
  if (&HandlerScope::current() == &denseHandler() && asksForMetaDevice(args)) scope.emplace(metaHandler());
  return withWrittenArguments(op, args, dispatch(op, args));
}

Arg call(std::string_view target, Args args, const Keywords& keywords, const std::source_location& where) {
  const Operator* op = OperatorTable::builtin().find(target);
  if (op == nullptr) fail("the operator {} is not supported", target);
  return call(*op, std::move(args), keywords, where);
}

}  // namespace ingot
