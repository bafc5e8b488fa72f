#include "ir/tensor/scalar_op.h"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

constexpr auto kOpNames = std::to_array<std::string_view>(
    {"cast", "bitcast", "neg",  "abs",   "not",   "floor", "ceil", "trunc", "round",    "sqrt",
     "exp",  "expm1",   "log",  "log1p", "sin",   "cos",   "tan",  "asin",  "acos",     "atan",
     "sinh", "cosh",    "tanh", "asinh", "acosh", "atanh", "erf",  "erfc",  "lgamma",   "add",
     "sub",  "mul",     "div",  "rem",   "max",   "min",   "pow",  "atan2", "copysign", "and",
     "or",   "xor",     "shl",  "shr",   "eq",    "ne",    "lt",   "le",    "where",    "fma"});
static_assert(kOpNames.size() == static_cast<size_t>(ScalarOp::Fma) + 1);

constexpr auto kCombinerNames =
    std::to_array<std::string_view>({"sum", "prod", "max", "min", "argmax", "argmin"});

template <typename Enum, typename Names>
std::optional<Enum> fromName(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view name(ScalarOp op) { return kOpNames[static_cast<size_t>(op)]; }
std::string_view name(Combiner combiner) { return kCombinerNames[static_cast<size_t>(combiner)]; }

std::optional<ScalarOp> scalarOpFromName(std::string_view name) { return fromName<ScalarOp>(kOpNames, name); }
std::optional<Combiner> combinerFromName(std::string_view name) {
  return fromName<Combiner>(kCombinerNames, name);
}

}  // namespace ingot
