#include "compiler/backends/cuda/writer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ir/support/error.h"

namespace ingot::cuda {
namespace {

/// Half of what an `int` holds, which leaves room for a loop's last step.
constexpr double kNarrowLimit = 0x1p30;

/// Whether every partial sum and product is small.
bool isNarrow(const Sym& value) {
  double total = std::abs(static_cast<double>(value.constantTerm()));
  for (const Term& term : value.terms()) {
    double largest = std::abs(static_cast<double>(term.coefficient));
    for (const auto& factor : term.factors) {
      const Range range = bounds(Sym::of(factor));
      largest *= static_cast<double>(std::max<int64_t>({range.max, -range.min, 1}));
    }
    total += largest;
  }
  return total <= kNarrowLimit;
}

std::string_view indexType(const Sym& extent) { return isNarrow(extent) ? "int" : "i64"; }

}  // namespace

std::string_view typeName(DType dtype) {
  constexpr std::array kNames = {"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "float", "double"};
  INGOT_ASSERT(isComputable(dtype));
  return kNames[static_cast<size_t>(dtype)];
}

std::string_view storedTypeName(DType dtype) { return typeName(dtype == DType::Bool ? DType::U8 : dtype); }

std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + " && " + b;
}

Writer::Writer(const Shape& symbols) {
  for (size_t i = 0; i < symbols.size(); ++i) parameters_[symbols[i].asAtom()->name] = fmt::format("n{}", i);
}

void Writer::addLine(const std::string& line) { text_.append(2 * depth_, ' ').append(line).push_back('\n'); }

void Writer::block(const std::string& head, const std::function<void()>& body, std::string_view tail) {
  line("{} {{", head);
  ++depth_;
  body();
  --depth_;
  line("}}{}", tail);
}

std::string Writer::aside(const std::function<void()>& body) {
  std::string before = std::exchange(text_, "");
  ++depth_;
  body();
  --depth_;
  return std::exchange(text_, std::move(before));
}

void Writer::when(const std::string& condition, const std::function<void()>& body) {
  condition.empty() ? body() : block("if (" + condition + ")", body);
}

void Writer::loop(std::string_view prefix, const std::string& first, const Sym& count, int64_t step,
                  const std::function<void(const Sym& index)>& body) {
  if (bounds(count).max <= 0) return;
  if (count == 1 && first == "0") {
    body(0);
    return;
  }
  const std::string name = fresh(prefix);
  block(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", indexType(count), name, first, index(count),
                    step),
        [&] { body(Sym::index(name, count)); });
}

void Writer::unrolled(std::string_view prefix, int64_t count,
                      const std::function<void(const Sym& index)>& body) {
  if (count > 1) line("UNROLL");
  loop(prefix, "0", count, 1, body);
}

std::string Writer::fresh(std::string_view prefix) {
  return fmt::format("{}{}", prefix, uses_[std::string(prefix)]++);
}

Sym Writer::define(std::string_view prefix, const std::string& value, const Sym& extent) {
  const std::string name = fresh(prefix);
  line("const {} {} = {};", indexType(extent), name, value);
  return Sym::index(name, extent);
}

Shape Writer::split(const Sym& position, std::span<const Sym> axes, int64_t lanes) {
  Shape extents;
  for (const Sym& axis : axes) extents.push_back(axis.extent());
  Shape indices(axes.size());
  if (axes.empty() || product(extents) == 0) return indices;
  extents.back() = *exactDiv(extents.back(), lanes);
  Sym outer = 1;
  for (size_t i = 0; i < axes.size(); outer *= extents[i++]) {
    if (extents[i] == 1) continue;
    const Sym inner = product(std::span(extents).subspan(i + 1));
    const std::string quotient = inner == 1 ? "" : " / " + operand(inner);
    const std::string remainder = outer == 1 ? "" : " % " + operand(extents[i]);
    indices[i] = inner == 1 && outer == 1 ? position
                                          : define(axes[i].asAtom()->name.substr(0, 1),
                                                   operand(position) + quotient + remainder, extents[i]);
  }
  indices.back() *= lanes;
  return indices;
}

std::string Writer::operand(const Sym& value) const {
  if (value.asAtom() != nullptr) return atom(*value.asAtom());
  return value.isConstant() ? index(value) : "(" + index(value) + ")";
}

std::string Writer::atom(const Atom& atom) const {
  switch (atom.kind) {
    case Atom::Kind::Symbol:
      if (!parameters_.contains(atom.name)) bug("the size {} is not a parameter", atom.name);
      return parameters_.at(atom.name);
    case Atom::Kind::Index: return atom.name;
    case Atom::Kind::FloorDiv:
      if (bounds(atom.a).min >= 0 && bounds(atom.b).min > 0)
        return fmt::format("({} / {})", operand(atom.a), operand(atom.b));
      return fmt::format("floorDiv({}, {})", index(atom.a), index(atom.b));
    case Atom::Kind::Min: return fmt::format("lesser({}, {})", index(atom.a), index(atom.b));
    case Atom::Kind::Max: return fmt::format("greater({}, {})", index(atom.a), index(atom.b));
    case Atom::Kind::NonNegative: return fmt::format("int({} >= 0)", index(atom.a));
    case Atom::Kind::Zero: return fmt::format("int({} == 0)", index(atom.a));
  }
  bug("an index has no known kind");
}

std::string Writer::index(const Sym& value) const {
  const bool narrow = isNarrow(value);
  std::string text;
  const auto add = [&](int64_t coefficient, const std::string& factors) {
    if (coefficient == std::numeric_limits<int64_t>::min()) {
      text += fmt::format("{}i64(1ULL << 63){}", text.empty() ? "" : " + ",
                          factors.empty() ? "" : " * " + factors);
      return;
    }
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    if (factors.empty() || std::abs(coefficient) != 1)
      text += fmt::format("{}{}{}", std::abs(coefficient), narrow ? "" : "LL", factors.empty() ? "" : " * ");
    text += factors;
  };
  for (const Term& term : value.terms()) {
    std::string factors;
    for (const auto& factor : term.factors) {
      const bool widens =
          !narrow && factors.empty() && std::abs(term.coefficient) == 1 && factor->kind != Atom::Kind::Symbol;
      factors += (factors.empty() ? "" : " * ") + (widens ? "i64(" + atom(*factor) + ")" : atom(*factor));
    }
    add(term.coefficient, factors);
  }
  if (value.constantTerm() != 0 || text.empty()) add(value.constantTerm(), "");
  return text;
}

std::string Writer::inRange(const Sym& variable, int64_t granule) const {
  if (exactDiv(variable.extent(), granule)) return "";
  return fmt::format("{} < {}", variable.asAtom()->name, index(variable.extent()));
}

}  // namespace ingot::cuda
