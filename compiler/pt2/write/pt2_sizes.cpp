// Recursion is safe because readers bound the depth of sizes.
#include "compiler/pt2/write/pt2_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "compiler/pt2/read/pt2_values.h"
#include "ir/formats/spelling.h"
#include "ir/graph/stored_graph.h"
#include "ir/graph/symbols.h"
#include "ir/support/error.h"

namespace ingot::pt2 {
namespace {

/// Asks the reader, so that the schema's numbering is stated once.
template <typename Enum>
std::string codeOf(Enum value, Enum (*read)(const Json&), int first = 1) {
  while (read(Json::parse(std::to_string(first))) != value) ++first;
  return std::to_string(first);
}

std::string codeOf(DType dtype) {
  constexpr int kFirstLateCode = 28;
  const bool isLate = !isSupported(dtype) && dtype != DType::C32;
  return codeOf(dtype, readDType, isLate ? kFirstLateCode : 1);
}

std::string deviceOf(const Device& device) {
  return jsonObject(
      {{"type", jsonString(device.type)}, {"index", device.index ? std::to_string(*device.index) : "null"}});
}

std::string rangeOf(Range range) {
  return jsonObject({{"min_val", range.min == -kUnbounded ? "null" : std::to_string(range.min)},
                     {"max_val", range.max == kUnbounded ? "null" : std::to_string(range.max)}});
}

Sym withValues(const Sym& size, const std::map<std::string, int64_t>& values) {
  return substitute(size, [&](const Atom& leaf) {
    return values.contains(leaf.name) ? std::optional<Sym>(values.at(leaf.name)) : std::nullopt;
  });
}

}  // namespace

std::string enumerationArgument(const Arg& value) {
  if (value.is<DType>()) return tagged("as_scalar_type", codeOf(value.toDType()));
  if (value.is<Layout>()) return tagged("as_layout", codeOf(value.toLayout(), readLayout));
  if (value.is<Device>()) return tagged("as_device", deviceOf(value.toDevice()));
  return tagged("as_memory_format", codeOf(value.toMemoryFormat(), readMemoryFormat));
}

SizeWriter::SizeWriter(const Graph& graph) : ranges_(sizeSymbols(graph)) {
  for (const Node* input : graph.placeholders()) {
    forEachSizePair(input->annotation, input->annotation, [&](const Sym& size, const Sym&) {
      for (const std::string& name : symbolsOf(size)) hints_[name] = 0;
      if (!size.isConstant() && asSymbol(size) == nullptr &&
          std::ranges::count(derived_, size.str(), &JsonMembers::value_type::first) == 0)
        derived_.emplace_back(size.str(), rangeOf(bounds(size)));
    });
  }
  // The reverse of reading: PyTorch writes 2 for a size that may be 1.
  for (const auto& [name, hint] : hints_) {
    if (Range& range = ranges_.at(name); range.min == 1 && range.max > 2) range.min = 2;
  }
  chooseHints(graph.guards);
}

void SizeWriter::chooseHints(const std::vector<Guard>& guards) {
  constexpr uint64_t kAttempts = 2000;
  std::mt19937_64 generator;
  for (uint64_t attempt = 0; attempt < kAttempts; ++attempt) {
    for (auto& [name, hint] : hints_) {
      const Range range = ranges_.at(name);
      hint = std::min(std::max<int64_t>(range.min, 2) + static_cast<int64_t>(generator() % (attempt + 8)),
                      range.max);
    }
    if (std::ranges::none_of(guards,
                             [&](const Guard& guard) { return withValues(guard.condition, hints_) == 0; }))
      return;
  }
  for (const Guard& guard : guards) {
    if (withValues(guard.condition, hints_) == 0) fail("found no sizes that meet {}", guard.message);
  }
}

std::string SizeWriter::comparison(const Atom& atom) const {
  return fmt::format("{}({}, Integer(0))", atom.kind == Atom::Kind::Zero ? "Equality" : "GreaterThan",
                     expression(atom.a));
}

std::string SizeWriter::expression(const Atom& atom) const {
  using enum Atom::Kind;
  if (atom.isLeaf()) {
    const bool isPositive = hints_.contains(atom.name) && atom.range.min > 0;
    return fmt::format("Symbol('{}', {}integer=True)", atom.name, isPositive ? "positive=True, " : "");
  }
  if (atom.kind == Zero || atom.kind == NonNegative) {
    const Sym flag = min(max(atom.kind == Zero ? 1 - atom.a * atom.a : atom.a + 1, 0), 1);
    return expression(flag);
  }
  return fmt::format("{}({}, {})",
                     atom.kind == FloorDiv ? "FloorDiv"
                     : atom.kind == Min    ? "Min"
                                           : "Max",
                     expression(atom.a), expression(atom.b));
}

std::string SizeWriter::expression(const Sym& value) const {
  const auto joined = [](std::string_view function, const std::vector<std::string>& items) {
    return items.size() == 1 ? items[0] : fmt::format("{}({})", function, fmt::join(items, ", "));
  };
  std::vector<std::string> terms;
  for (const Term& term : value.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1) factors.push_back(expression(Sym(term.coefficient)));
    for (const auto& factor : term.factors) factors.push_back(expression(*factor));
    terms.push_back(joined("Mul", factors));
  }
  if (terms.empty() || value.constantTerm() != 0)
    terms.push_back(fmt::format("Integer({})", value.constantTerm()));
  return joined("Add", terms);
}

std::string SizeWriter::hint(const Sym& value) const {
  const Sym example = withValues(value, hints_);
  return example.isConstant() ? example.str() : "null";
}

std::string SizeWriter::size(const Sym& value) {
  if (value.isConstant()) return tagged("as_int", value.str());
  const std::string example = hint(value);
  return tagged("as_expr", jsonObject({{"expr_str", jsonString(expression(value))},
                                       {"hint", example == "null" ? example : tagged("as_int", example)}}));
}

std::string SizeWriter::condition(const Sym& value) {
  if (value.isConstant()) return tagged("as_bool", jsonBool(value != 0));
  const Atom* atom = value.asAtom();
  const bool isComparison =
      atom != nullptr && (atom->kind == Atom::Kind::Zero || atom->kind == Atom::Kind::NonNegative);
  const std::string text =
      isComparison ? comparison(*atom) : fmt::format("GreaterThan({}, Integer(1))", expression(value));
  return tagged("as_expr", jsonObject({{"expr_str", jsonString(text)}, {"hint", "null"}}));
}

std::string SizeWriter::tensor(const TensorMeta& meta) {
  const auto layout = meta.subclass.empty() ? Layout::Strided : kLayoutNames.find(meta.subclass);
  if (!layout) fail("a .pt2 cannot say that a tensor is a {}", meta.subclass);
  const auto list = [&](const Shape& shape) {
    std::vector<std::string> items;
    for (const Sym& item : shape) items.push_back(size(item));
    return jsonArray(items);
  };
  return jsonObject({{"dtype", codeOf(meta.dtype)},
                     {"sizes", list(meta.sizes)},
                     {"requires_grad", "false"},
                     {"device", deviceOf(meta.device)},
                     {"strides", list(meta.strides)},
                     {"storage_offset", size(meta.offset)},
                     {"layout", codeOf(*layout, readLayout)}});
}

std::string SizeWriter::ranges() const {
  JsonMembers members = derived_;
  for (const auto& [name, range] : ranges_) members.emplace_back(name, rangeOf(range));
  return jsonObject(members);
}

}  // namespace ingot::pt2
