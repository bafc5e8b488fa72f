// Winograd's minimal filtering for 3x3 convolutions: each tile of m x m outputs takes (m + 2)^2 products for
// each pair of channels instead of 9 m^2. The input is transformed, contracted with transformed weights, and
// transformed back. Tiles in which that would lose accuracy are computed directly (winograd_safety.h).
#include <algorithm>
#include <array>
#include <cmath>

#include "passes/loop/lower/lowering.h"
#include "passes/loop/lower/winograd_safety.h"

namespace ingot::loop {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int64_t kWindow = kWinogradWindow;

/// Toom-Cook interpolation at finite points and at infinity.
struct Transforms {
  explicit Transforms(int64_t outputs) {
    // Points near 1 in magnitude keep the rounding error of the larger tile several times below that of the
    // usual 0, 1, 2.
    const std::vector<double> points =
        outputs == 2 ? std::vector{0.0, 1.0, -1.0} : std::vector{0.0, 0.625, -0.625, 1.5, -1.5};
    const size_t size = points.size() + 1;
    output.assign(outputs, std::vector<double>(size));
    output.back().back() = 1;
    for (size_t j = 0; j < size; ++j) {
      // The coefficients of the monic polynomial whose roots are the other points.
      std::vector<double> row(size);
      row[0] = 1;
      double norm = 1;
      for (size_t other = 0; other < points.size(); ++other) {
        if (other == j) continue;
        for (size_t k = size; k-- > 0;) row[k] = (k > 0 ? row[k - 1] : 0) - points[other] * row[k];
        if (j < points.size()) norm *= points[j] - points[other];
      }
      input.push_back(row);
      if (j == points.size()) break;
      weight.push_back({1 / norm, points[j] / norm, points[j] * points[j] / norm});
      for (int64_t i = 0; i < outputs; ++i) output[i][j] = std::pow(points[j], i);
    }
    weight.push_back({0, 0, 1});
  }

  Matrix input;
  Matrix weight;
  Matrix output;
};

Expr linearCombination(const std::vector<double>& coefficients, const std::function<Expr(size_t)>& term) {
  const size_t first = std::ranges::find(coefficients, 1.0) - coefficients.begin();
  std::optional<Expr> total;
  if (first < coefficients.size()) total = term(first);
  for (size_t i = 0; i < coefficients.size(); ++i) {
    if (i == first || coefficients[i] == 0) continue;
    const Expr factor = Expr::constant(coefficients[i], DType::F32);
    if (!total) {
      total = Expr::apply(ScalarOp::Mul, {term(i), factor});
    } else if (std::abs(coefficients[i]) == 1) {
      total = Expr::apply(coefficients[i] > 0 ? ScalarOp::Add : ScalarOp::Sub, {*total, term(i)});
    } else {
      total = Expr::apply(ScalarOp::Fma, {term(i), factor, *total});
    }
  }
  return *total;
}

/// `matrix * square * matrix^T`, row by row.
std::vector<Expr> transformSquare(const Matrix& matrix,
                                  const std::function<Expr(size_t row, size_t column)>& square) {
  const size_t size = matrix.front().size();
  std::vector<Expr> elements;
  for (size_t i = 0; i < size * size; ++i) elements.push_back(square(i / size, i % size));
  std::vector<Expr> results;
  for (const auto& left : matrix) {
    std::vector<Expr> row;
    for (size_t column = 0; column < size; ++column) {
      row.push_back(linearCombination(left, [&](size_t k) { return elements[k * size + column]; }));
    }
    for (const auto& right : matrix)
      results.push_back(linearCombination(right, [&](size_t k) { return row[k]; }));
  }
  return results;
}

/// From contiguous [outputs, channels, 3, 3] to [size * size, outputs, channels].
Tensor transformWeights(const Tensor& weights, const Matrix& matrix) {
  const int64_t pairs = (weights.size(0) * weights.size(1)).value();
  const std::span taps(weights.data<const float>(), pairs * kWindow * kWindow);
  const Tensor result =
      Tensor::allocate(DType::F32, {matrix.size() * matrix.size(), weights.size(0), weights.size(1)});
  // In blocks, so that each of the result's planes is written in runs.
  constexpr int64_t kBlock = 256;
  for (int64_t first = 0; first < pairs; first += kBlock) {
    const int64_t count = std::min(kBlock, pairs - first);
    float* plane = result.data<float>() + first;
    for (const auto& left : matrix) {
      std::array<std::array<double, kBlock>, kWindow> row{};
      for (int64_t i = 0; i < count; ++i) {
        const float* window = &taps[(first + i) * kWindow * kWindow];
        for (int64_t k = 0; k < kWindow; ++k)
          row[k][i] = left[0] * window[k] + left[1] * window[kWindow + k] + left[2] * window[2 * kWindow + k];
      }
      for (const auto& right : matrix) {
        for (int64_t i = 0; i < count; ++i)
          plane[i] = static_cast<float>(right[0] * row[0][i] + right[1] * row[1][i] + right[2] * row[2][i]);
        plane += pairs;
      }
    }
  }
  return result;
}

/// Weighs arithmetic against memory traffic, in cycles of a typical core. A tile of 1 is the direct method.
double estimateCycles(const Shape& sizes, int64_t channels, int64_t tile, const Target& target) {
  const double productsInCycle = std::max(2 * target.lanes, 16);
  constexpr double kMemoryBytesInCycle = 3.3;
  constexpr double kLastCacheBytes = 8 << 20;
  const auto outputs = static_cast<double>(estimate(sizes[1]));
  const auto points = static_cast<double>((tile + kWindow - 1) * (tile + kWindow - 1));
  const auto tiles =
      static_cast<double>(estimate(sizes[0] * ceilDiv(sizes[2], tile) * ceilDiv(sizes[3], tile)));
  const double weights = points * outputs * static_cast<double>(channels);
  const auto [less, more] =
      std::minmax({tiles * weights / productsInCycle, weights * 4 / kMemoryBytesInCycle});
  const double transformed = tile == 1 ? 0 : points * tiles * (outputs + static_cast<double>(channels));
  return more + less / 3 + transformed * (transformed * 4 < kLastCacheBytes ? 1.0 : 3.5);
}

int64_t chooseTile(Shape sizes, int64_t channels, const Target& target) {
  // An image's side is typically about twice the length of a text.
  for (Sym& side : std::span(sizes).subspan(2)) {
    if (!side.isConstant()) side = std::min(2 * estimate(side), bounds(side).max);
  }
  constexpr double kWorthwhile = 0.85;
  const int64_t tile =
      estimateCycles(sizes, channels, 4, target) < estimateCycles(sizes, channels, 2, target) ? 4 : 2;
  return estimateCycles(sizes, channels, tile, target) <
                 kWorthwhile * estimateCycles(sizes, channels, 1, target)
             ? tile
             : 1;
}

/// Replaces the first planes of each unsafe tile's products by its outputs, in row-major order.
void addDirectTiles(Lowering& lowering, const Lowered& input, const Lowered& unsafe, int64_t tile,
                    BufferId products) {
  const Shape& sizes = lowering.node->meta().sizes;
  const Shape& tiles = unsafe.sizes();
  const Shape i = makeAxes("i", {tiles[0], tiles[1], tiles[2], tile, tile, sizes[1]});
  const Shape r = makeAxes("r", {input.sizes()[1], kWindow, kWindow});
  const Shape pixel = {i[0], r[0], min(i[1] * tile + i[3], sizes[2] - 1) + r[1],
                       min(i[2] * tile + i[4], sizes[3] - 1) + r[2]};
  const Contraction form{.left = {input.at(pixel)},
                         .right = {lowering.operand("weight").at({i[5], r[0], r[1], r[2]})},
                         .condition = unsafe.at({i[0], i[1], i[2]})};
  const Expr place = lowering.program.load(products, {i[3] * tile + i[4], i[0], i[1], i[2], i[5]});
  lowering.add({form, i, r, {{place, Expr::reduced(DType::F32)}}});
}

}  // namespace

std::optional<Lowered> lowerWinograd(Lowering& lowering) {
  Program& program = lowering.program;
  const Shape& sizes = lowering.node->meta().sizes;
  const Lowered& weight = lowering.operand("weight");
  const auto weightBuffer = weight.wholeBuffer(program);
  const Dims ones = {1, 1};
  if (lowering.argument("stride").toDims() != ones || lowering.argument("dilation").toDims() != ones ||
      lowering.argument("groups").toInt() != 1 || weight.dtype() != DType::F32 || !weightBuffer ||
      !lowering.isWeight(weight) || !program.buffers[*weightBuffer].data.defined() ||
      weight.sizes()[2] != kWindow || weight.sizes()[3] != kWindow) {
    return std::nullopt;
  }
  const Sym& channels = weight.sizes()[1];
  const int64_t tile = chooseTile(sizes, channels.value(), lowering.options.target);
  if (tile == 1) return std::nullopt;
  const Tensor filters = prim::copy(program.buffers[*weightBuffer].data, contiguousStrides(weight.sizes()));
  if (!suitsWinograd(filters)) return std::nullopt;
  const Lowered input = lowering.inMemory(lowering.operand("input"), DType::F32);
  const Lowered unsafe = findUnsafeTiles(lowering, input, filters, tile);
  const Transforms transforms(tile);
  const Tensor data = transformWeights(filters, transforms.weight);
  const BufferId weights = program.add({.role = Buffer::Role::Weight,
                                        .name = program.buffers[*weightBuffer].name,
                                        .sizes = data.sizes(),
                                        .data = data});

  const int64_t size = tile + kWindow - 1;
  const auto tileExtents = [&](const Sym& last) {
    return Shape{sizes[0], ceilDiv(sizes[2], tile), ceilDiv(sizes[3], tile), last};
  };
  const auto planes = [&](const Sym& last) {
    Shape extents = tileExtents(last);
    // The gap keeps the planes, which are walked side by side, in different sets of the cache.
    Shape strides = contiguousStrides(extents);
    strides.insert(strides.begin(), product(extents) + 3 * kPanelWidth);
    extents.insert(extents.begin(), size * size);
    return program.add({.name = lowering.node->name, .sizes = extents, .strides = strides});
  };
  // A tile that overhangs the image repeats the last row or column.
  const auto pixel = [&](const Shape& axes, const Shape& image, size_t row, size_t column) {
    return Shape{axes[0], axes[3], min(axes[1] * tile + row, image[2] - 1),
                 min(axes[2] * tile + column, image[3] - 1)};
  };

  const BufferId spread = planes(channels);
  Nest forward{.axes = makeAxes("i", tileExtents(channels))};
  for (const Expr& value : transformSquare(transforms.input, [&](size_t row, size_t column) {
         return input.at(pixel(forward.axes, input.sizes(), row, column));
       })) {
    const Shape& i = forward.axes;
    forward.stores.push_back({program.load(spread, {forward.stores.size(), i[0], i[1], i[2], i[3]}), value});
  }
  lowering.add(std::move(forward));

  const BufferId products = planes(sizes[1]);
  const Shape axes = makeAxes("i", program.buffers[products].sizes);
  const Sym channel = Sym::index("r0", channels);
  const Contraction form{.left = {program.load(spread, {axes[0], axes[1], axes[2], axes[3], channel})},
                         .right = {program.load(weights, {axes[0], axes[4], channel})}};
  lowering.add({form, axes, {channel}, {{program.load(products, axes), Expr::reduced(DType::F32)}}});

  addDirectTiles(lowering, input, unsafe, tile, products);

  const BufferId result = lowering.temporary(DType::F32, sizes);
  Nest back{.axes = makeAxes("i", tileExtents(sizes[1]))};
  const Shape& i = back.axes;
  const auto plane = [&](size_t k) { return program.load(products, {k, i[0], i[1], i[2], i[3]}); };
  const std::vector<Expr> values = transformSquare(
      transforms.output, [&](size_t row, size_t column) { return plane(row * size + column); });
  // Backwards, so that what overhangs is stored first and then replaced by the true last row or column.
  for (size_t k = values.size(); k-- > 0;) {
    back.stores.push_back(
        {program.load(result, pixel(i, sizes, k / tile, k % tile)),
         Expr::apply(ScalarOp::Where, {unsafe.at({i[0], i[1], i[2]}), plane(k), values[k]})});
  }
  lowering.add(std::move(back));
  return lowering.contentsOf(result);
}

}  // namespace ingot::loop
