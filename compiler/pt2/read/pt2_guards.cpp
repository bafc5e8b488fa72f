#include "compiler/pt2/read/pt2_guards.h"

#include "ir/formats/text/sym_syntax.h"

namespace ingot::pt2 {
namespace {

using python::Expr;
using Path = std::vector<std::string>;

/// The steps after `L`.
std::optional<Path> pathOf(const Expr& expr) {
  Path path;
  const Expr* owner = &expr;
  for (; owner->kind == Expr::Kind::Attribute || owner->kind == Expr::Kind::Subscript;
       owner = owner->operands.data()) {
    const Expr& step = owner->kind == Expr::Kind::Attribute ? *owner : owner->operands[1];
    path.insert(path.begin(), step.kind == Expr::Kind::Int ? std::to_string(step.integer) : step.text);
  }
  return owner->isName("L") ? std::optional(path) : std::nullopt;
}

const Arg* findLeaf(const Expr& expr, const InputNesting& inputs) {
  const std::optional<Path> path = pathOf(expr);
  if (!path) return nullptr;
  std::vector<Path> spellings = {*path};
  if (path->size() >= 2) {
    // The signature calls the first of `*args` args_0, and the items of `**kwargs` by their keys alone.
    const Path rest(path->begin() + 1, path->end());
    spellings.push_back(rest);
    spellings.back()[0] = path->front() + "_" + rest[0];
    spellings.push_back(rest);
  }
  for (const Path& spelling : spellings) {
    if (const auto found = inputs.leavesByPath.find(spelling); found != inputs.leavesByPath.end())
      return &found->second;
  }
  return nullptr;
}

/// The input whose method `name` the expression calls without arguments.
const TensorMeta* receiver(const Expr& call, std::string_view name, const InputNesting& inputs) {
  if (call.kind != Expr::Kind::Call || call.operands.size() != 1) return nullptr;
  const Expr& method = call.operands[0];
  if (method.kind != Expr::Kind::Attribute || method.text != name) return nullptr;
  const Arg* leaf = findLeaf(method.operands[0], inputs);
  return leaf != nullptr && leaf->is<Node*>() ? &leaf->toNode()->meta() : nullptr;
}

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth of expressions.
std::optional<Sym> resolve(const Expr& expr, const InputNesting& inputs) {
  if (auto scaled = scaledSize(expr, [&](const Expr& inner) { return resolve(inner, inputs); }))
    return scaled;
  if (const TensorMeta* meta = receiver(expr, "storage_offset", inputs)) return meta->offset;
  if (expr.kind == Expr::Kind::Subscript && expr.operands[1].kind == Expr::Kind::Int) {
    const auto at = [&](const Shape& shape) {
      const auto dim = static_cast<size_t>(expr.operands[1].integer);
      return dim < shape.size() ? std::optional(shape[dim]) : std::nullopt;
    };
    if (const TensorMeta* meta = receiver(expr.operands[0], "size", inputs)) return at(meta->sizes);
    if (const TensorMeta* meta = receiver(expr.operands[0], "stride", inputs)) return at(meta->strides);
  }
  const Arg* leaf = findLeaf(expr, inputs);
  if (leaf == nullptr) return std::nullopt;
  const Annotation value = leaf->is<Node*>() ? leaf->toNode()->annotation : Annotation::of(*leaf);
  return value.kind == Annotation::Kind::Int ? std::optional(value.scalar) : std::nullopt;
}

/// `x.size()[0]` for `L['x'].size()[0]`.
std::string readable(std::string code) {
  for (size_t start = code.find("L['"); start != std::string::npos; start = code.find("L['", start)) {
    code.erase(start, 3);
    if (const size_t end = code.find("']", start); end != std::string::npos) code.erase(end, 2);
  }
  return code;
}

}  // namespace

Guard readGuard(const std::string& code, const InputNesting& inputs) {
  try {
    const Sym condition =
        evaluateSym(python::parseExpression(code), [&](const Expr& expr) { return resolve(expr, inputs); });
    return {.condition = condition, .message = readable(code)};
  } catch (const Error&) {
    return {
        .condition = 0,
        .message = fmt::format("{}, a guard of the export that Ingot does not understand", readable(code))};
  }
}

}  // namespace ingot::pt2
