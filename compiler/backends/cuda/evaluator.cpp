#include "compiler/backends/cuda/evaluator.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/cuda/arithmetic.h"

namespace ingot::cuda {
namespace {

using loop::Expr;

/// How many of `offsets` each access covers. Every buffer starts on a boundary of kPackBytes.
int64_t packWidth(const Shape& offsets, DType dtype) {
  for (int64_t lane = 1; lane < std::ssize(offsets); ++lane) {
    if (offsets[lane] != offsets[0] + lane) return 1;
  }
  int64_t width = std::min<int64_t>(std::ssize(offsets), kPackBytes / byteSize(dtype));
  if (!std::has_single_bit(offsets.size())) return 1;
  while (width > 1 && !exactDiv(offsets[0], width)) width /= 2;
  return width;
}

/// The levels of quantized weights are converted in a product's innermost loop.
std::optional<std::string> smallIntegerAsFloat(const Expr& expr, const std::string& operand) {
  if (expr->op != ScalarOp::Cast || expr->dtype != DType::F32) return std::nullopt;
  const Expr& integer = expr->operands[0];
  if (integer->dtype == DType::I8) return fmt::format("smallToFloat(u8({}) ^ 128) - 128.0f", operand);
  if (integer->kind != Expr::Kind::Apply || integer->op != ScalarOp::And) return std::nullopt;
  const Expr& mask = integer->operands[1];
  const bool isSmall = mask->kind == Expr::Kind::Integer && bounds(mask->integer).min >= 0 &&
                       bounds(mask->integer).max <= UINT16_MAX;
  return isSmall ? std::optional(fmt::format("smallToFloat({})", operand)) : std::nullopt;
}

bool isIndexedBy(const Expr& load, const Sym& axis) {
  return std::ranges::any_of(load->operands, [&](const Expr& operand) { return dependsOn(operand, axis); });
}

bool isConsecutive(const Expr& load, const Sym& axis) {
  return coefficientOf(load->indices[0], axis) == Sym(1) && !isIndexedBy(load, axis);
}

/// Whether each `width` points of the axis have neighbouring offsets from a multiple of that on.
bool movesInPacks(const Sym& offset, const Sym& axis, int64_t width) {
  const auto packs = exactDiv(axis.extent(), width);
  if (!packs || !dependsOn(offset, axis)) return false;
  const Shape inPack = {(Sym::index("pack", *packs) * width) + Sym::index("lane", width)};
  const Sym first = loop::substitute(offset, {&axis, 1}, inPack) - Sym::index("lane", width);
  return exactDiv(first, width) && !dependsOn(first, Sym::index("lane", width));
}

}  // namespace

Point Point::with(std::span<const Sym> moreAxes, const Shape& moreValues, int64_t lanesOfLast) const {
  Point point = *this;
  point.axes.insert(point.axes.end(), moreAxes.begin(), moreAxes.end());
  point.values.insert(point.values.end(), moreValues.begin(), moreValues.end());
  if (lanesOfLast > 1) {
    point.lanes = lanesOfLast;
    point.laneAxis = moreAxes.back();
  }
  return point;
}

Sym Point::at(const Sym& index, int64_t lane) const {
  Shape shifted = values;
  if (lane > 0) shifted[std::ranges::find(axes, laneAxis) - axes.begin()] += lane;
  return loop::substitute(index, axes, shifted);
}

int64_t lanesAlong(const Sym& axis, std::span<const Expr> roots, int64_t most) {
  int64_t best = 1;
  for (const Expr& load : loop::loadsOf(roots)) {
    if (isIndexedBy(load, axis)) continue;
    int64_t width = std::min(most, kPackBytes / byteSize(load->dtype));
    while (width > best && !movesInPacks(load->indices[0], axis, width)) width /= 2;
    best = std::max(best, width);
  }
  return best;
}

std::vector<DType> typesOf(const loop::Kernel& kernel) {
  std::vector<DType> types;
  for (const loop::Nest& nest : kernel.nests) {
    for (const Expr& load : loop::loadsOf(nest.expressions())) {
      types.resize(std::max<size_t>(types.size(), load->buffer + 1));
      types[load->buffer] = load->dtype;
    }
  }
  return types;
}

bool prefers(const Sym& a, const Sym& b, std::span<const Expr> roots) {
  int64_t votes = 0;
  for (const Expr& load : loop::loadsOf(roots))
    votes += (isConsecutive(load, a) ? 1 : 0) - (isConsecutive(load, b) ? 1 : 0);
  return votes > 0;
}

std::string Evaluator::name(std::string_view type, const std::string& value) {
  const auto [entry, isNew] = names_.try_emplace(fmt::format("{} {}", type, value));
  if (isNew) {
    entry->second = writer_.fresh("v");
    writer_.line("const {} {} = {};", type, entry->second, value);
  }
  return entry->second;
}

Shape Evaluator::offsetsOf(const Expr& load) {
  // An index is checked even where the offset does not need it.
  for (const Expr& operand : load->operands) evaluate(operand);
  Shape offsets;
  for (int64_t lane = 0; lane < point_.lanes; ++lane) {
    offsets.push_back(
        substitute(point_.at(load->indices[0], lane), [&](const Atom& leaf) -> std::optional<Sym> {
          const auto operand = loop::indirectOperand(leaf);
          if (!operand) return std::nullopt;
          return Sym::index(evaluate(load->operands[*operand])[lane], leaf.a);
        }));
  }
  return offsets;
}

std::string Evaluator::addressOf(const Expr& load) {
  return fmt::format("&b{}[{}]", load->buffer, writer_.index(offsetsOf(load)[0]));
}

Values Evaluator::load(const Expr& load) {
  const Shape ofLanes = offsetsOf(load);
  // Several lanes may take their values from one word.
  Shape offsets = ofLanes;
  offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
  const int64_t width = packWidth(offsets, load->dtype);
  const std::string_view test = load->dtype == DType::Bool ? " != 0" : "";
  Values distinct;
  for (int64_t first = 0; first < std::ssize(offsets); first += width) {
    const std::string element = fmt::format("b{}[{}]", load->buffer, writer_.index(offsets[first]));
    if (width == 1) {
      distinct.push_back(name(typeName(load->dtype), fmt::format("{}{}", element, test)));
      continue;
    }
    const std::string pack = name("auto", fmt::format("loadPack<{}>(&{})", width, element));
    for (int64_t i = 0; i < width; ++i) {
      const std::string member = fmt::format("{}.at[{}]", pack, i);
      distinct.push_back(test.empty() ? member : name("bool", fmt::format("{}{}", member, test)));
    }
  }
  Values values;
  for (const Sym& offset : ofLanes)
    values.push_back(distinct[std::ranges::find(offsets, offset) - offsets.begin()]);
  return values;
}

std::string Evaluator::compute(const Expr& expr, int64_t lane) {
  Values operands;
  for (const Expr& operand : expr->operands) operands.push_back(evaluate(operand)[lane]);
  const std::string_view type = typeName(expr->dtype);
  switch (expr->kind) {
    case Expr::Kind::Real: return realLiteral(expr->real, expr->dtype);
    case Expr::Kind::Integer:
      return fmt::format("{}({})", type, writer_.index(point_.at(expr->integer, lane)));
    case Expr::Kind::Reduced: return point_.reduced[lane];
    case Expr::Kind::Checked:
      return name(type, fmt::format("checkIndex(checks, {}, {}, {}, {})", expr->fault, operands[0],
                                    writer_.index(expr->integer), expr->wrap));
    default:
      if (const auto small = smallIntegerAsFloat(expr, operands[0])) return name(type, *small);
      if (expr->fault >= 0) writer_.line("if ({} == 0) report(checks, {}, 0, 0);", operands[1], expr->fault);
      return name(type, applied(expr->op, expr->operands.back()->dtype, expr->dtype, operands));
  }
}

const Values& Evaluator::evaluate(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Values values = expr.isLoad() ? load(expr) : Values();
  while (std::ssize(values) < point_.lanes) values.push_back(compute(expr, std::ssize(values)));
  return known_[expr] = std::move(values);
}

/// A bad index must not change an element of an input or a state that the caller never named.
Values Evaluator::permissionsOf(const Expr& target) {
  Values conditions(point_.lanes);
  for (const Expr& operand : target->operands) {
    if (operand->kind != Expr::Kind::Checked) continue;
    for (int64_t lane = 0; lane < point_.lanes; ++lane) {
      conditions[lane] =
          both(conditions[lane], fmt::format("isIndex({}, {}, {})", evaluate(operand->operands[0])[lane],
                                             writer_.index(operand->integer), operand->wrap));
    }
  }
  return conditions;
}

void Evaluator::store(const std::vector<loop::Store>& stores) {
  std::vector<std::pair<std::string, std::string>> pending;
  for (const auto& [target, expr, marks] : stores) {
    const Values& values = evaluate(expr);
    const Shape offsets = offsetsOf(target);
    const Values conditions = permissionsOf(target);
    const bool uniform = std::ranges::count(conditions, conditions[0]) == point_.lanes;
    const int64_t width = uniform ? packWidth(offsets, target->dtype) : 1;
    for (int64_t lane = 0; lane < point_.lanes; lane += width) {
      const std::string element = fmt::format("b{}[{}]", target->buffer, writer_.index(offsets[lane]));
      pending.emplace_back(conditions[lane],
                           width == 1 ? fmt::format("{} = {};", element, values[lane])
                                      : fmt::format("storePack<{}>(&{}, {{{{{}}}}});", width, element,
                                                    fmt::join(std::span(values).subspan(lane, width), ", ")));
    }
  }
  for (const auto& [condition, statement] : pending)
    writer_.line("{}{}", condition.empty() ? "" : "if (" + condition + ") ", statement);
}

}  // namespace ingot::cuda
