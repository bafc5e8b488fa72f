// Kernels that work on one row at a time: reduce, scan and sort.
#include <algorithm>
#include <numeric>
#include <span>

#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"

namespace ingot::kernels {
namespace {

/// A view in which `dims` are innermost.
Tensor movedLast(const Tensor& tensor, const Dims& dims) {
  Dims order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(std::ranges::count(dims, dim), dim); });
  return prim::permute(tensor, order);
}

/// NaN is larger than every number.
template <typename T>
bool sortsBefore(T a, T b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

template <typename T>
int64_t positionOfExtreme(std::span<const T> row, bool largest) {
  size_t best = 0;
  for (size_t i = 1; i < row.size() && !std::isnan(row[best]); ++i) {
    if (std::isnan(row[i]) || (largest ? row[i] > row[best] : row[i] < row[best])) best = i;
  }
  return static_cast<int64_t>(best);
}

template <typename T>
T combineAll(std::span<const T> row, Combiner combiner) {
  T total = combiner == Combiner::Prod ? 1 : 0;
  if (combiner >= Combiner::Max) total = row.front();
  for (const T value : row) total = combine(combiner, total, value);
  return total;
}

}  // namespace

void reduce(const Tensor& result, const Tensor& self, Combiner combiner, const Dims& dims) {
  withAccumulator(self.dtype(), [&]<typename T>(T) {
    const std::vector<T> values = readAll<T>(movedLast(self, dims));
    const size_t rows = result.numel().value();
    const size_t length = values.size() / rows;
    const auto reduceRows = [&](auto reduceRow) {
      std::vector<decltype(reduceRow({}))> results(rows);
      for (size_t i = 0; i < rows; ++i) results[i] = reduceRow(std::span(values).subspan(i * length, length));
      writeAll(result, results);
    };
    if (combiner >= Combiner::ArgMax) {
      reduceRows(
          [&](std::span<const T> row) { return positionOfExtreme(row, combiner == Combiner::ArgMax); });
    } else {
      reduceRows([&](std::span<const T> row) { return combineAll(row, combiner); });
    }
  });
}

void scan(const Tensor& result, const Tensor& self, Combiner combiner, int64_t dim) {
  withAccumulator(self.dtype(), [&]<typename T>(T) {
    std::vector<T> values = readAll<T>(movedLast(self, {dim}));
    const size_t length = self.size(dim).value();
    for (size_t i = 0; i < values.size(); ++i) {
      if (i % length != 0) values[i] = combine(combiner, values[i - 1], values[i]);
    }
    writeAll(movedLast(result, {dim}), values);
  });
}

void sort(const Tensor& result, const Tensor& self, int64_t dim, bool descending) {
  withAccumulator(self.dtype(), [&]<typename T>(T) {
    const std::vector<T> values = readAll<T>(movedLast(self, {dim}));
    const size_t length = self.size(dim).value();
    Dims positions(values.size());
    for (size_t first = 0; first < values.size(); first += length) {
      const std::span<int64_t> order = std::span(positions).subspan(first, length);
      const T* row = &values[first];
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, [&](int64_t a, int64_t b) {
        if (sortsBefore(row[a], row[b])) return !descending;
        return sortsBefore(row[b], row[a]) ? descending : a < b;
      });
    }
    writeAll(movedLast(result, {dim}), positions);
  });
}

}  // namespace ingot::kernels
