// Eight bits have one scale for each column, which multiplies the finished sum. Four bits have one for each
// group of a column, and lie eight to a 32-bit word along the depth, so a vector unpacks with two shifts.
#include "passes/loop/quantize_panels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/primitives.h"
#include "ir/target.h"

namespace ingot::loop {
namespace {

constexpr int64_t kGroup = 32;
constexpr int64_t kLevelsInWord = 8;
constexpr int kBits = 4;

using Row = std::array<float, kPanelWidth>;

struct Levels {
  float lowest;
  float highest;

  float of(float value, float inverseScale) const {
    // Adding and subtracting this rounds to the nearest integer without a call.
    constexpr float kRounder = 0x1.8p23F;
    return (std::clamp(value * inverseScale, lowest, highest) + kRounder) - kRounder;
  }
};

float inverseOf(float scale) { return std::isnormal(scale) ? 1 / scale : 0; }

/// For each column, the scale with the least squared error among a few that put its extreme near the lowest
/// level.
Row chooseScales(std::span<const Row> rows, Levels levels, std::span<const float> reaches) {
  Row extremes{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < kPanelWidth; ++i)
      extremes[i] = std::abs(row[i]) > std::abs(extremes[i]) ? row[i] : extremes[i];
  }
  Row best{};
  Row leastErrors{};
  for (const float reach : reaches) {
    Row scales{};
    Row inverses{};
    Row errors{};
    for (size_t i = 0; i < kPanelWidth; ++i) inverses[i] = inverseOf(scales[i] = extremes[i] / -reach);
    for (const Row& row : reaches.size() > 1 ? rows : std::span<const Row>()) {
      for (size_t i = 0; i < kPanelWidth; ++i) {
        const float error = (levels.of(row[i], inverses[i]) * scales[i]) - row[i];
        errors[i] += error * error;
      }
    }
    for (size_t i = 0; i < kPanelWidth; ++i) {
      if (reach == reaches.front() || errors[i] < leastErrors[i])
        std::tie(best[i], leastErrors[i]) = std::pair(scales[i], errors[i]);
    }
  }
  return best;
}

/// Each run of `length` rows shares its scales. `store` gets each row's position and levels.
template <typename Store>
void quantize(std::span<const Row> rows, size_t length, Levels levels, std::span<const float> reaches,
              Row* scales, const Store& store) {
  for (size_t first = 0; first < rows.size(); first += length, ++scales) {
    *scales = chooseScales(rows.subspan(first, length), levels, reaches);
    Row inverses{};
    std::ranges::transform(*scales, inverses.begin(), inverseOf);
    for (size_t row = first; row < first + length; ++row) {
      for (size_t i = 0; i < kPanelWidth; ++i)
        store(row, i, static_cast<int32_t>(levels.of(rows[row][i], inverses[i])));
    }
  }
}

BufferId addWeight(Program& program, const std::string& name, const Tensor& data) {
  return program.add({.role = Buffer::Role::Weight,
                      .name = name,
                      .dtype = data.dtype(),
                      .sizes = data.sizes(),
                      .strides = contiguousStrides(data.sizes()),
                      .data = data});
}

Shape inPanel(const Sym& column, Shape depth) {
  depth.insert(depth.begin(), floorDiv(column, kPanelWidth));
  depth.push_back(mod(column, kPanelWidth));
  return depth;
}

}  // namespace

std::optional<QuantizedPanels> QuantizedPanels::make(Program& program, const std::string& name,
                                                     const Tensor& panels, Quantization wanted) {
  const Tensor values =
      panels.dtype() == DType::F32 ? panels : prim::map(ScalarOp::Cast, {panels}, DType::F32);
  const std::span all(values.data<const float>(), values.numel().value());
  if (all.empty() || !std::ranges::all_of(all, [](float value) { return std::isfinite(value); }))
    return std::nullopt;
  const std::span rows(values.data<const Row>(), all.size() / kPanelWidth);
  const int64_t count = values.size(0).value();
  const int64_t depth = std::ssize(rows) / count;

  QuantizedPanels result;
  result.hasFourBits_ = wanted == Quantization::Int4 && values.rank() == 3 && depth % kGroup == 0;
  const Tensor scales =
      Tensor::allocate(DType::F32, {count, result.hasFourBits_ ? depth / kGroup : 1, kPanelWidth});
  Tensor levels;
  if (result.hasFourBits_) {
    levels = Tensor::allocate(DType::I32, {count, depth / kLevelsInWord, kPanelWidth});
    quantize(rows, kGroup, {-8, 7}, std::array{8.0F, 7.0F, 7.5F, 8.5F, 9.0F}, scales.data<Row>(),
             [words = levels.data<uint32_t>()](size_t row, size_t i, int32_t level) {
               words[(row / kLevelsInWord * kPanelWidth) + i] |= (static_cast<uint32_t>(level) & 0xfU)
                                                                 << (row % kLevelsInWord * kBits);
             });
  } else {
    levels = Tensor::allocate(DType::I8, values.sizes());
    quantize(rows, depth, {-128, 127}, std::array{127.0F}, scales.data<Row>(),
             [bytes = levels.data<int8_t>()](size_t row, size_t i, int32_t level) {
               bytes[(row * kPanelWidth) + i] = static_cast<int8_t>(level);
             });
  }
  result.levels_ = addWeight(program, name, levels);
  result.scales_ = addWeight(program, name + ".scales", scales);
  return result;
}

Expr QuantizedPanels::level(const Shape& indices, const std::vector<Expr>& operands) const {
  if (!hasFourBits_) {
    return Expr::cast(
        Expr::load(levels_, DType::I8, inPanel(indices[0], {indices.begin() + 1, indices.end()}), operands),
        DType::F32);
  }
  constexpr int kTop = 32 - kBits;
  const Expr word =
      Expr::load(levels_, DType::I32, inPanel(indices[0], {floorDiv(indices[1], kLevelsInWord)}), operands);
  const Expr above = Expr::cast(Expr::index(kTop - (mod(indices[1], kLevelsInWord) * kBits)), DType::I32);
  return Expr::cast(Expr::apply(ScalarOp::Shr, {Expr::apply(ScalarOp::Shl, {word, above}),
                                                Expr::constant(kTop, DType::I32)}),
                    DType::F32);
}

Expr QuantizedPanels::scale(const Shape& indices, const std::vector<Expr>& operands) const {
  return Expr::load(scales_, DType::F32,
                    inPanel(indices[0], {hasFourBits_ ? floorDiv(indices[1], kGroup) : 0}), operands);
}

Expr QuantizedPanels::element(const Shape& indices, const std::vector<Expr>& operands) const {
  return Expr::apply(ScalarOp::Mul, {level(indices, operands), scale(indices, operands)});
}

void QuantizedPanels::feed(Nest& nest) const {
  if (hasFourBits_) {
    const Sym depth = nest.serialAxes.front();
    nest.serialAxes =
        makeAxes("q", {floorDiv(depth.extent(), kGroup), kGroup / kLevelsInWord, kLevelsInWord});
    const Sym position = flatten(nest.serialAxes, extentsOf(nest.serialAxes));
    nest.substitute(Shape{depth}, Shape{position});
    nest.operands[1] = element({nest.axes.back(), position}, {});
    return;
  }
  Shape indices = nest.serialAxes;
  indices.insert(indices.begin(), nest.axes.back());
  nest.transform([&](const Expr& node) {
    return node->kind == Expr::Kind::Reduced ? Expr::apply(ScalarOp::Mul, {node, scale(indices, {})}) : node;
  });
  nest.operands[1] = level(indices, {});
}

}  // namespace ingot::loop
