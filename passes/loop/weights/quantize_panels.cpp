// Eight bits have one scale for each column, which multiplies the finished sum. Four bits have one for each
// group of a column, and lie eight to a 32-bit word along the depth, so a vector unpacks with two shifts.
// For integer arithmetic, each byte is paired with the one half the depth further on.
#include "passes/loop/weights/quantize_panels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/loop/target.h"
#include "ir/primitives/primitives.h"

namespace ingot::loop {
namespace {

constexpr int64_t kGroup = 32;
constexpr int64_t kLevelsInWord = 8;
constexpr int kBits = 4;
/// Deeper sums would leave the activations fewer than 11 bits, if they are not to overflow.
constexpr int64_t kDeepestPairs = 16384;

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
                                                     const Tensor& panels, const Preferences& preferences) {
  const Tensor values =
      panels.dtype() == DType::F32 ? panels : prim::map(ScalarOp::Cast, {panels}, DType::F32);
  const std::span all(values.data<const float>(), values.numel().value());
  if (all.empty() || !std::ranges::all_of(all, [](float value) { return std::isfinite(value); }))
    return std::nullopt;
  const std::span rows(values.data<const Row>(), all.size() / kPanelWidth);
  const int64_t count = values.size(0).value();
  const int64_t depth = std::ssize(rows) / count;

  QuantizedPanels result;
  result.depth_ = depth;
  if (values.rank() == 3 && preferences.quantization == Quantization::Int4 && depth % kGroup == 0) {
    result.form_ = Form::Nibbles;
  } else if (values.rank() == 3 && preferences.multipliesPairs && depth % 2 == 0 && depth <= kDeepestPairs) {
    result.form_ = Form::BytePairs;
  }
  const Tensor scales =
      Tensor::allocate(DType::F32, {count, result.form_ == Form::Nibbles ? depth / kGroup : 1, kPanelWidth});
  Tensor levels;
  if (result.form_ == Form::Nibbles) {
    levels = Tensor::allocate(DType::I32, {count, depth / kLevelsInWord, kPanelWidth});
    quantize(rows, kGroup, {-8, 7}, std::array{8.0F, 7.0F, 7.5F, 8.5F, 9.0F}, scales.data<Row>(),
             [words = levels.data<uint32_t>()](size_t row, size_t i, int32_t level) {
               words[(row / kLevelsInWord * kPanelWidth) + i] |= (static_cast<uint32_t>(level) & 0xfU)
                                                                 << (row % kLevelsInWord * kBits);
             });
  } else {
    const bool pairs = result.form_ == Form::BytePairs;
    levels = pairs ? Tensor::allocate(DType::I16, {count, depth / 2, kPanelWidth})
                   : Tensor::allocate(DType::I8, values.sizes());
    quantize(rows, depth, {-127, 127}, std::array{127.0F}, scales.data<Row>(),
             [=, half = static_cast<size_t>(depth / 2), bytes = levels.data<int8_t>()](size_t row, size_t i,
                                                                                       int32_t level) {
               const size_t place =
                   pairs ? (((((row / (2 * half) * half) + (row % half)) * kPanelWidth) + i) * 2) +
                               (row / half % 2)
                         : (row * kPanelWidth) + i;
               bytes[place] = static_cast<int8_t>(level);
             });
  }
  result.levels_ = addWeight(program, name, levels);
  result.scales_ = addWeight(program, name + ".scales", scales);
  return result;
}

Expr QuantizedPanels::level(const Shape& indices, const std::vector<Expr>& operands) const {
  if (form_ == Form::Bytes) {
    return Expr::cast(
        Expr::load(levels_, DType::I8, inPanel(indices[0], {indices.begin() + 1, indices.end()}), operands),
        DType::F32);
  }
  if (form_ == Form::BytePairs) {
    const Expr pair =
        Expr::load(levels_, DType::I16, inPanel(indices[0], {mod(indices[1], depth_ / 2)}), operands);
    const Expr shift = Expr::cast(Expr::index(floorDiv(indices[1], depth_ / 2) * 8), DType::I16);
    return Expr::cast(Expr::cast(Expr::apply(ScalarOp::Shr, {pair, shift}), DType::I8), DType::F32);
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
                    inPanel(indices[0], {form_ == Form::Nibbles ? floorDiv(indices[1], kGroup) : 0}),
                    operands);
}

Expr QuantizedPanels::element(const Shape& indices, const std::vector<Expr>& operands) const {
  return Expr::apply(ScalarOp::Mul, {level(indices, operands), scale(indices, operands)});
}

/// Each row of the first operand is scaled to as many bits as an i32 sum allows, and at most 16.
void QuantizedPanels::feedPairs(Program& program, Nest& nest) const {
  const auto limit = static_cast<double>(std::min<int64_t>(INT16_MAX, INT32_MAX / (127 * depth_)));
  const Sym depth = nest.serialAxes.front();
  const Sym pair = Sym::index("pair", depth_ / 2);
  Shape rows;
  std::ranges::copy_if(nest.axes, std::back_inserter(rows),
                       [&](const Sym& axis) { return dependsOn(nest.operands[0], axis); });
  Shape places = rows;
  places.push_back(pair);
  const auto addBuffer = [&](DType dtype, const Shape& axes) {
    const Shape sizes = extentsOf(axes);
    return program.load(
        program.add(
            {.name = nest.label, .dtype = dtype, .sizes = sizes, .strides = contiguousStrides(sizes)}),
        axes);
  };
  const auto addNest = [&](Nest added) {
    added.label = nest.label;
    added.module = nest.module;
    added.origins = nest.origins;
    program.nests.push_back(std::move(added));
  };
  const auto real = [](double value) { return Expr::constant(value, DType::F32); };
  const auto integer = [](int64_t value) { return Expr::constant(value, DType::I32); };

  // A row with an infinity or NaN gets such a step, and so gives NaN throughout.
  const Expr step = addBuffer(DType::F32, rows);
  const Expr largest = Expr::apply(ScalarOp::Max, {Expr::reduced(DType::F32), real(0x1p-100)});
  addNest({.form = Nest::Form::Reduce,
           .axes = rows,
           .serialAxes = {depth},
           .combiner = Combiner::Max,
           .operands = {Expr::apply(ScalarOp::Abs, {nest.operands[0]})},
           .stores = {{step, Expr::apply(ScalarOp::Mul, {largest, real(1 / limit)})}}});
  const auto lowBits = [&](const Sym& position) {
    const Expr value = substitute(nest.operands[0], Shape{depth}, Shape{position});
    // The sum has the nearest integer in its lowest bits.
    return Expr::bitcast(
        Expr::apply(ScalarOp::Fma, {value, Expr::apply(ScalarOp::Div, {real(1), step}), real(0x1.8p23)}),
        DType::I32);
  };
  const Expr pairs = addBuffer(DType::I32, places);
  addNest({.axes = places,
           .stores = {{pairs, Expr::apply(ScalarOp::Or,
                                          {Expr::apply(ScalarOp::And, {lowBits(pair), integer(UINT16_MAX)}),
                                           Expr::apply(ScalarOp::Shl,
                                                       {lowBits(pair + pair.extent()), integer(16)})})}}});

  const Expr sum = Expr::apply(ScalarOp::Mul, {Expr::cast(Expr::reduced(DType::I32), DType::F32), step});
  nest.transform([&](const Expr& node) {
    return node->kind == Expr::Kind::Reduced
               ? Expr::apply(ScalarOp::Mul, {sum, scale({nest.axes.back()}, {})})
               : node;
  });
  nest.serialAxes = {pair};
  nest.operands = {pairs, program.load(levels_, inPanel(nest.axes.back(), {pair}))};
}

void QuantizedPanels::feed(Program& program, Nest& nest) const {
  if (form_ == Form::BytePairs) {
    feedPairs(program, nest);
    return;
  }
  if (form_ == Form::Nibbles) {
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
