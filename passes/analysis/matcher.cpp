// The search backtracks: each step takes the rest of the work as a function, and tries its next alternative
// if that fails. Recursion is bounded by the pattern's size.
#include "passes/analysis/matcher.h"

#include <algorithm>

#include "ir/dispatch/operator.h"

namespace ingot {

Arg Match::operator[](std::string_view variable) const {
  const auto found =
      std::ranges::find(bindings, variable, [](const auto& bound) { return bound.first->target; });
  return found == bindings.end() ? Arg() : found->second;
}

std::vector<const Node*> Match::calls() const {
  std::vector<const Node*> found;
  for (const auto& [part, value] : bindings) {
    if (part->kind == Node::Kind::CallFunction && !part->target.starts_with("pattern."))
      found.push_back(value.toNode());
  }
  return found;
}

std::optional<Match> Matcher::match(const Graph& pattern, const Arg& value, const Test& test) {
  Match found;
  if (!fits(pattern.output().args.front(), value, found, [&] { return !test || test(found); }))
    return std::nullopt;
  return found;
}

bool Matcher::fits(const Arg& pattern, const Arg& value, Match& match, const Rest& rest) {
  if (pattern.is<Args>()) return value.is<Args>() && fitAll(pattern.toList(), value.toList(), match, rest);
  if (!pattern.is<Node*>()) {
    const bool isNumber = pattern.is<double>() || (pattern.is<Sym>() && pattern.toSym().isConstant());
    return (isNumber ? number(value) == pattern.toDouble() : pattern == value) && rest();
  }
  const Node* part = pattern.toNode();
  for (const auto& [bound, earlier] : match.bindings) {
    if (bound == part) return earlier == value && rest();
  }
  match.bindings.emplace_back(part, value);
  if (part->kind == Node::Kind::Placeholder ? rest() : fitsCall(*part, value, match, rest)) return true;
  match.bindings.pop_back();
  return false;
}

bool Matcher::fitAll(std::span<const Arg> patterns, std::span<const Arg> values, Match& match,
                     const Rest& rest) {
  if (patterns.size() != values.size()) return false;
  if (patterns.empty()) return rest();
  return fits(patterns[0], values[0], match,
              [&] { return fitAll(patterns.subspan(1), values.subspan(1), match, rest); });
}

bool Matcher::fitsCall(const Node& pattern, const Arg& value, Match& match, const Rest& rest) {
  if (pattern.target == kEither)
    return std::ranges::any_of(pattern.args, [&](const Arg& each) { return fits(each, value, match, rest); });
  if (pattern.target == kBoth) return fitAll(pattern.args, Args{value, value}, match, rest);
  if (!value.is<Node*>()) return false;
  const Node& call = *value.toNode();
  if (pattern.target == kSole)
    return users.sole(call) != nullptr && fitAll(pattern.args, {&value, 1}, match, rest);
  if (call.target != pattern.target || !call.annotation.tensor.subclass.empty() ||
      !(effects.isSettled(call, place) || (takesWrittenResult && effects.hasSettledArguments(call))))
    return false;
  if (call.target == kGetItem) return fitAll(pattern.args, call.args, match, rest);
  const Schema& schema = OperatorTable::builtin().find(call.target)->schema;
  return fitAll(schema.bind(pattern.args, pattern.keywords), schema.bind(call.args, call.keywords), match,
                rest);
}

std::optional<double> Matcher::number(const Arg& arg) {
  const TensorMeta* meta = metaOf(arg);
  if (meta == nullptr && !arg.is<double>() && !arg.is<Sym>()) return std::nullopt;
  std::optional<Scalar> value = fillValue(arg, DType::F64, effects);
  if (!value && meta != nullptr && meta->rank() == 0 && constant(arg).defined())
    value = commonElement(constant(arg));
  return value ? std::optional(value->toDouble()) : std::nullopt;
}

const TensorMeta* metaOf(const Arg& arg) {
  if (!arg.is<Node*>() || arg.toNode()->annotation.kind != Annotation::Kind::Tensor) return nullptr;
  return arg.toNode()->meta().subclass.empty() ? &arg.toNode()->meta() : nullptr;
}

bool isLike(const Arg& a, const Arg& b) {
  return metaOf(a) != nullptr && metaOf(b) != nullptr && metaOf(a)->dtype == metaOf(b)->dtype &&
         metaOf(a)->sizes == metaOf(b)->sizes;
}

bool isWideFloat(const Arg& arg) {
  return metaOf(arg) != nullptr && isFloat(metaOf(arg)->dtype) && !isHalf(metaOf(arg)->dtype);
}

}  // namespace ingot
