// Matrix products, convolution and attention, accumulated in double or int64_t.
#include <algorithm>
#include <limits>
#include <span>

#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"

namespace ingot::kernels {
namespace {

struct ProductSizes {
  int64_t rows;
  int64_t inner;
  int64_t columns;
};

/// Adds the product of two row-major matrices to `result`.
template <typename T>
void addProduct(T* result, const T* left, const T* right, ProductSizes sizes) {
  // A band of the right matrix stays in the cache for all rows.
  constexpr int64_t kBand = 256;
  for (int64_t first = 0; first < sizes.columns; first += kBand) {
    const int64_t width = std::min(kBand, sizes.columns - first);
    for (int64_t row = 0; row < sizes.rows; ++row) {
      T* sums = result + row * sizes.columns + first;
      for (int64_t k = 0; k < sizes.inner; ++k) {
        const T factor = left[row * sizes.inner + k];
        const T* others = right + k * sizes.columns + first;
        for (int64_t i = 0; i < width; ++i) sums[i] = add(sums[i], multiply(factor, others[i]));
      }
    }
  }
}

/// For each matrix of a result with the leading sizes `batch`, which of `operand`'s matrices it uses.
Dims matrixNumbers(const Tensor& operand, const Shape& batch) {
  const Shape own(operand.sizes().begin(), operand.sizes().end() - 2);
  return readAll<int64_t>(prim::reshape(prim::iota(product(own)), own), batch);
}

/// The inputs that each output position reads: [N, C, window..., positions...].
Tensor windowsOf(const Tensor& input, const Shape& weightSizes, const Shape& resultSizes, const Dims& stride,
                 const Dims& dilation) {
  Shape sizes = input.sizes();
  Shape strides = input.strides();
  for (size_t i = 0; i < stride.size(); ++i) {
    sizes[i + 2] = weightSizes[i + 2];
    strides[i + 2] *= dilation[i];
    sizes.push_back(resultSizes[i + 2]);
    strides.push_back(input.strides()[i + 2] * stride[i]);
  }
  return restrided(input, sizes, strides);
}

void softmax(std::span<double> row, bool safe) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double largest = -kInfinity;
  for (const double score : row) largest = maximum(largest, score);
  if (safe && largest == -kInfinity) {
    std::ranges::fill(row, 0);
    return;
  }
  double total = 0;
  for (double& score : row) {
    score = std::exp(score - largest);
    total += score;
  }
  for (double& score : row) score /= total;
}

/// One [1, 1, rows, columns] matrix of a tensor of rank 4, which may broadcast.
Tensor matrixAt(const Tensor& tensor, int64_t batch, int64_t head) {
  if (!tensor.defined()) return tensor;
  const Tensor sample = prim::slice(tensor, 0, tensor.size(0) == 1 ? 0 : batch, 1);
  return prim::slice(sample, 1, tensor.size(1) == 1 ? 0 : head, 1);
}

void attendOneHead(const Tensor& result, const Tensor& query, const Tensor& key, const Tensor& value,
                   const Scoring& scoring) {
  const int64_t queries = query.size(2).value();
  const int64_t keys = key.size(2).value();
  const int64_t width = value.size(3).value();
  std::vector<double> scores(queries * keys);
  addProduct(scores.data(), readAll<double>(query).data(),
             readAll<double>(prim::permute(key, {0, 1, 3, 2})).data(),
             {.rows = queries, .inner = query.size(3).value(), .columns = keys});
  for (double& score : scores) score *= scoring.scale;
  if (scoring.kept.defined()) {
    std::ranges::transform(scores, readAll<int64_t>(scoring.kept, {1, 1, queries, keys}), scores.begin(),
                           [](double score, int64_t kept) { return kept != 0 ? score : 0; });
  }
  if (scoring.bias.defined()) {
    std::ranges::transform(scores, readAll<double>(scoring.bias, {1, 1, queries, keys}), scores.begin(),
                           std::plus());
  }
  const std::vector<double> values = readAll<double>(value);
  std::vector<double> mixed(queries * width);
  for (int64_t row = 0; row < queries; ++row) {
    const int64_t visible = scoring.causal ? std::min(row + 1, keys) : keys;
    const std::span<double> weights = std::span(scores).subspan(row * keys, visible);
    softmax(weights, scoring.safe);
    addProduct(&mixed[row * width], weights.data(), values.data(),
               {.rows = 1, .inner = visible, .columns = width});
  }
  writeAll(result, mixed);
}

}  // namespace

void matmul(const Tensor& result, const Tensor& left, const Tensor& right) {
  const ProductSizes sizes{
      .rows = left.size(-2).value(), .inner = left.size(-1).value(), .columns = right.size(-1).value()};
  const Shape batch(result.sizes().begin(), result.sizes().end() - 2);
  const Dims leftNumbers = matrixNumbers(left, batch);
  const Dims rightNumbers = matrixNumbers(right, batch);
  withAccumulator(result.dtype(), [&]<typename T>(T) {
    const std::vector<T> lefts = readAll<T>(left);
    const std::vector<T> rights = readAll<T>(right);
    std::vector<T> sums(result.numel().value());
    for (int64_t i = 0; i < std::ssize(leftNumbers); ++i) {
      addProduct(sums.data() + i * sizes.rows * sizes.columns,
                 lefts.data() + leftNumbers[i] * sizes.rows * sizes.inner,
                 rights.data() + rightNumbers[i] * sizes.inner * sizes.columns, sizes);
    }
    writeAll(result, sums);
  });
}

void convolution(const Tensor& result, const Tensor& input, const Tensor& weight, const Dims& stride,
                 const Dims& dilation) {
  if (input.numel() == 0) return;
  const int64_t channels = weight.size(1).value();
  const int64_t groups = input.size(1).value() / channels;
  const ProductSizes sizes{.rows = weight.size(0).value() / groups,
                           .inner = product(std::span(weight.sizes()).subspan(1)).value(),
                           .columns = product(std::span(result.sizes()).subspan(2)).value()};
  const Tensor windows = windowsOf(input, weight.sizes(), result.sizes(), stride, dilation);
  withAccumulator(result.dtype(), [&]<typename T>(T) {
    const std::vector<T> weights = readAll<T>(weight);
    std::vector<T> sums(result.numel().value());
    for (int64_t i = 0; i < input.size(0).value() * groups; ++i) {
      const int64_t group = i % groups;
      const Tensor patches =
          prim::slice(prim::slice(windows, 0, i / groups, 1), 1, group * channels, channels);
      addProduct(sums.data() + i * sizes.rows * sizes.columns,
                 weights.data() + group * sizes.rows * sizes.inner, readAll<T>(patches).data(), sizes);
    }
    writeAll(result, sums);
  });
}

void attention(const Tensor& result, const Tensor& query, const Tensor& key, const Tensor& value,
               const Scoring& scoring) {
  const int64_t heads = query.size(1).value();
  const int64_t headsPerGroup = heads / key.size(1).value();
  for (int64_t batch = 0; batch < query.size(0).value(); ++batch) {
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t group = head / headsPerGroup;
      Scoring ofHead = scoring;
      ofHead.bias = matrixAt(scoring.bias, batch, head);
      ofHead.kept = matrixAt(scoring.kept, batch, head);
      attendOneHead(matrixAt(result, batch, head), matrixAt(query, batch, head), matrixAt(key, batch, group),
                    matrixAt(value, batch, group), ofHead);
    }
  }
}

}  // namespace ingot::kernels
