#include "ir/loop/nest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace ingot::loop {
namespace {

/// Visits the form's own expressions. `Self` is Nest or const Nest.
template <typename Self, typename Visit>
void forEachOperand(Self& nest, const Visit& visit) {
  const auto ifAny = [&](auto&... operands) { ((operands ? visit(*operands) : void()), ...); };
  if (auto* reduce = std::get_if<Reduce>(&nest.form)) visit(reduce->element);
  if (auto* scan = std::get_if<Scan>(&nest.form)) visit(scan->element);
  if (auto* sort = std::get_if<Sort>(&nest.form)) {
    for (auto* operand : {&sort->key, &sort->first, &sort->count}) visit(*operand);
  }
  if (auto* product = std::get_if<Contraction>(&nest.form)) {
    for (auto* operand : {&product->left, &product->right}) visit(operand->value);
    ifAny(product->condition, product->groupScale, product->groupStart);
  }
  if (auto* attention = std::get_if<Attention>(&nest.form)) {
    for (auto* operand : {&attention->query, &attention->key, &attention->value}) visit(*operand);
    ifAny(attention->queryStep, attention->keyStep);
    ifAny(attention->bias, attention->kept, attention->keyEnd, attention->seenFrom, attention->seenTo);
  }
  if (auto* call = std::get_if<HostCall>(&nest.form)) {
    for (auto& input : call->inputs) ifAny(input);
  }
}

}  // namespace

void Provenance::inherit(const Provenance& other) {
  for (const std::string& origin : other.origins) {
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

std::string_view Nest::formName() const {
  constexpr std::array kNames = {"pointwise", "reduce",      "scan",      "sort",
                                 "update",    "contraction", "attention", "host_call"};
  return kNames[form.index()];
}

std::vector<Expr> Nest::operands() const {
  std::vector<Expr> all;
  forEachOperand(*this, [&](const Expr& operand) { all.push_back(operand); });
  return all;
}

std::vector<Expr> Nest::expressions() const {
  std::vector<Expr> all = operands();
  for (const Store& store : stores) all.insert(all.end(), {store.target, store.value});
  return all;
}

std::vector<Expr> Nest::reads() const {
  std::vector<Expr> roots = operands();
  for (const Store& store : stores) {
    roots.push_back(store.value);
    roots.insert(roots.end(), store.target->operands.begin(), store.target->operands.end());
  }
  return loadsOf(roots);
}

void Nest::transform(const std::function<Expr(const Expr&)>& change) {
  const std::vector<Expr> changed = loop::transform(expressions(), change);
  auto next = changed.begin();
  forEachOperand(*this, [&](Expr& operand) { operand = *next++; });
  for (Store& store : stores) {
    store.target = *next++;
    store.value = *next++;
  }
}

void Nest::substitute(std::span<const Sym> old, std::span<const Sym> values) {
  transform([&](const Expr& node) { return substituteInNode(node, old, values); });
}

void Nest::replaceReduced(const Expr& result) {
  transform([&](const Expr& node) { return node->kind == Expr::Kind::Reduced ? result : node; });
}

void Nest::renameAxes() {
  Shape old = axes;
  old.insert(old.end(), serialAxes.begin(), serialAxes.end());
  axes = makeAxes("i", extentsOf(axes));
  serialAxes = makeAxes("r", extentsOf(serialAxes));
  Shape renamed = axes;
  renamed.insert(renamed.end(), serialAxes.begin(), serialAxes.end());
  if (old != renamed) substitute(old, renamed);
}

ProductAxes::ProductAxes(const Nest& nest) : column(nest.axes.back()) {
  const auto& form = nest.as<Contraction>();
  for (const Sym& axis : std::span(nest.axes).first(nest.axes.size() - 1)) {
    const bool isBatch =
        dependsOn(form.right.value, axis) || (form.condition && dependsOn(*form.condition, axis));
    (isBatch ? batch : rows).push_back(axis);
  }
}

bool variesWithRows(const Expr& value, const Shape& rows) {
  bool varies = std::ranges::any_of(rows, [&](const Sym& row) { return dependsOn(value, row); });
  forEachNode({&value, 1}, [&](const Expr& node) { varies = varies || node->kind == Expr::Kind::Reduced; });
  return varies;
}

AttentionAxes::AttentionAxes(const Nest& nest)
    : batch(nest.axes[0]),
      query(nest.axes[1]),
      head(nest.axes[2]),
      valueFeature(nest.axes[3]),
      key(nest.serialAxes[0]),
      keyFeature(nest.serialAxes[1]) {}

Shape makeAxes(std::string_view prefix, const Shape& extents) {
  Shape axes;
  axes.reserve(extents.size());
  for (const Sym& extent : extents)
    axes.push_back(Sym::index(fmt::format("{}{}", prefix, axes.size()), extent));
  return axes;
}

Shape extentsOf(std::span<const Sym> axes) {
  Shape extents;
  extents.reserve(axes.size());
  for (const Sym& axis : axes) extents.push_back(axis.extent());
  return extents;
}

}  // namespace ingot::loop
