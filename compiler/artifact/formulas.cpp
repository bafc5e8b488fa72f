#include "compiler/artifact/formulas.h"

#include <algorithm>
#include <set>

#include "ir/graph/symbols.h"
#include "ir/support/error.h"

namespace ingot::artifact {
namespace {

/// Arena sizes nest maxima of sums, and written out they can grow exponentially.
constexpr uint32_t kLongestSummary = 64;

}  // namespace

Formulas::Formulas(std::span<const Port> inputs) : inputs_(inputs) {
  for (uint32_t input = 0; input < inputs.size(); ++input) {
    for (uint32_t dimension = 0; dimension < inputs[input].sizes.size(); ++dimension) {
      const Sym& size = inputs[input].sizes[dimension];
      if (const Atom* symbol = determinedSymbol(size)) {
        sources_.try_emplace(symbol->name,
                             Source{input, dimension, size.terms()[0].coefficient, size.constantTerm()});
      }
    }
    const std::optional<Sym>& number = inputs[input].number;
    if (!number) continue;
    sources_.try_emplace(valueOf(inputs[input]).str(), Source{.input = input, .isNumber = true});
    if (const Atom* symbol = determinedSymbol(*number))
      sources_.try_emplace(symbol->name,
                           Source{input, 0, number->terms()[0].coefficient, number->constantTerm(), true});
  }
}

Sym Formulas::valueOf(const Port& number) { return Sym::symbol("the value of " + number.name, {}); }

bool Formulas::knows(const Sym& value) const {
  return std::ranges::all_of(symbolsOf(value),
                             [&](const std::string& name) { return sources_.contains(name); });
}

format::Formula Formulas::add(const Sym& value) {
  if (value.isConstant()) return constant(value.value());
  if (const auto found = added_.find(value); found != added_.end()) return found->second;
  format::Formula sum = addTerm(value.terms().front());
  for (const Term& term : value.terms().subspan(1)) sum = apply(Op::Add, sum, addTerm(term));
  if (value.constantTerm() != 0) sum = apply(Op::Add, sum, constant(value.constantTerm()));
  added_.emplace(value, sum);
  return sum;
}

format::Formula Formulas::addTerm(const Term& term) {
  format::Formula result = addAtom(*term.factors.front());
  for (const auto& factor : std::span(term.factors).subspan(1))
    result = apply(Op::Multiply, result, addAtom(*factor));
  return term.coefficient == 1 ? result : apply(Op::Multiply, result, constant(term.coefficient));
}

format::Formula Formulas::addAtom(const Atom& atom) {
  const auto combine = [&](Op op, const Sym& second) {
    const format::Formula a = add(atom.a);
    return apply(op, a, add(second));
  };
  switch (atom.kind) {
    case Atom::Kind::Symbol: return addSymbol(atom.name);
    case Atom::Kind::FloorDiv: return combine(Op::FloorDiv, atom.b);
    case Atom::Kind::Min: return combine(Op::Min, atom.b);
    case Atom::Kind::Max: return combine(Op::Max, atom.b);
    case Atom::Kind::NonNegative: return combine(Op::NonNegative, 0);
    case Atom::Kind::Zero: return combine(Op::Zero, 0);
    case Atom::Kind::Index: break;
  }
  bug("a size outside every kernel depends on the loop index {}", atom.name);
}

format::Formula Formulas::addSymbol(const std::string& name) {
  const auto found = sources_.find(name);
  if (found == sources_.end())
    fail("the size {} cannot be worked out from any one dimension of an input", name);
  const Source& source = found->second;
  // A remainder is dropped here, and found when the runtime checks the dimension against its formula.
  format::Formula value = intern(
      {.op = source.isNumber ? Op::InputValue : Op::InputSize, .a = source.input, .b = source.dimension}, 1);
  if (source.shift != 0) value = apply(Op::Add, value, constant(-source.shift));
  if (source.scale != 1) value = apply(Op::FloorDiv, value, constant(source.scale));
  return value;
}

format::Formula Formulas::constant(int64_t value) { return intern({.constant = value}, 1); }

format::Formula Formulas::apply(Op op, format::Formula a, format::Formula b) {
  return intern({.op = op, .a = a, .b = b}, std::min(treeSizes_[a] + treeSizes_[b] + 1, kLongestSummary));
}

format::Formula Formulas::intern(const format::Expression& expression, uint32_t treeSize) {
  const auto [found, isNew] =
      interned_.try_emplace({expression.op, expression.a, expression.b, expression.constant},
                            static_cast<format::Formula>(expressions_.size()));
  if (isNew) {
    expressions_.push_back(expression);
    treeSizes_.push_back(treeSize);
  }
  return found->second;
}

std::string Formulas::summary(const Sym& value) {
  const format::Formula formula = add(value);
  return treeSizes_[formula] < kLongestSummary ? value.str() : "(depends on the input sizes)";
}

std::string Formulas::origin(size_t input, size_t dimension) const {
  std::set<std::string> names;
  forEachLeaf(inputs_[input].sizes[dimension], [&](const Sym& leaf) { names.insert(leaf.asAtom()->name); });
  std::string text;
  for (const std::string& name : names) {
    const Source& source = sources_.at(name);
    if (source.isNumber || (source.input == input && source.dimension == dimension)) continue;
    text += fmt::format("{}{} comes from dimension {} of input '{}'", text.empty() ? "" : "; ", name,
                        source.dimension, inputs_[source.input].name);
  }
  return text;
}

}  // namespace ingot::artifact
