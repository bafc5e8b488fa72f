// A product of tiles in shared memory. The operands may have any indices, so a convolution is an implicit
// GEMM.
#include "compiler/backends/cuda/tile.h"

namespace ingot::cuda {
namespace {

using loop::Nest;

/// Four warps, in a square, share a square tile.
constexpr int64_t kThreads = 4 * kWarp;
constexpr int64_t kDepth = 32;
constexpr int64_t kSmallSide = 32;
constexpr int64_t kLargeSide = 64;
/// A sum of more slices than this moves to f64 totals at each interval, which bounds its rounding error.
constexpr int64_t kLongestF32Slices = 256;
constexpr int64_t kFlushInterval = 32;

Shape gridOf(const Nest& nest, int64_t side) {
  const ProductAxes axes(nest);
  return {countOf(axes.batch), ceilDiv(countOf(axes.rows), side), ceilDiv(nest.axes.back().extent(), side)};
}

int64_t sideOf(const Nest& nest) {
  const bool fills = loop::estimatePoints(ProductAxes(nest).rows) > kSmallSide &&
                     loop::estimate(nest.axes.back().extent()) > kSmallSide;
  return fills && loop::estimate(product(gridOf(nest, kLargeSide))) >= kEnoughBlocks ? kLargeSide
                                                                                     : kSmallSide;
}

}  // namespace

int64_t contractionBlocks(const Nest& nest) { return loop::estimate(product(gridOf(nest, sideOf(nest)))); }

Launch emitContraction(Writer& writer, const Nest& nest, bool allowsTf32) {
  const ProductAxes axes(nest);
  const int64_t side = sideOf(nest);
  const Shape grid = gridOf(nest, side);
  if (product(grid) == 0) return {0, kThreads};
  const auto& form = nest.as<loop::Contraction>();
  const DType type = form.left.format.element;
  writer.line("__shared__ Row<{0}, {1}> left[{2}], right[{2}];", typeName(type), kDepth, side);
  writer.line("__shared__ Row<float, {0}> result[{0}];", side);
  writer.line("const int warpRow = threadIdx.x / 64 * {0}, warpColumn = threadIdx.x / 32 % 2 * {0};",
              side / 2);
  const Shape place =
      writer.split(writer.define("block", "blockIdx.x", product(grid)), loop::makeAxes("g", grid));
  const Point batch = Point().with(axes.batch, writer.split(place[0], axes.batch));
  const Span rows{axes.rows, place[1] * side, side};
  const Span columns{{nest.axes.back()}, place[2] * side, side};

  // Round `step` fetches slice `step` while it multiplies the one before.
  const Sym slices = ceilDiv(countOf(nest.serialAxes), kDepth);
  const Span depth{nest.serialAxes, Sym::index("step", slices) * kDepth, kDepth};
  Tile left(writer, "left", rows, depth, batch, {form.left.value}, kThreads);
  Tile right(writer, "right", columns, depth, batch, {form.right.value}, kThreads);
  writer.line("float sums[{}][{}][4] = {{}};", side / 32, side / 16);
  const bool isLong = bounds(slices).max > kLongestF32Slices;
  if (isLong) writer.line("double totals[{}][{}][4] = {{}};", side / 32, side / 16);
  writer.block(fmt::format("for ({} step = 0;; ++step)", slices.isConstant() ? "int" : "i64"), [&] {
    left.declareRegisters();
    right.declareRegisters();
    writer.when("step < " + writer.index(slices), [&] {
      left.fetch();
      right.fetch();
    });
    writer.line("if (step > 0) multiply({}, sums, left + warpRow, right + warpColumn);",
                productType(type, allowsTf32));
    if (isLong) writer.line("if (step % {} == 0) moveSums(totals, sums);", kFlushInterval);
    writer.line("if (step == {}) break;", writer.index(slices));
    writer.line("__syncthreads();");
    left.commit();
    right.commit();
    writer.line("__syncthreads();");
  });

  if (isLong) writer.line("moveSums(sums, totals);");
  writer.line("storeSums(sums, result + warpRow, warpColumn);");
  writer.line("__syncthreads();");
  Tile(writer, "result", rows, columns, batch, {nest.stores.front().target}, kThreads)
      .drain([&](const Point& point, const Shape&) { Evaluator(writer, point).store(nest.stores); });
  return {product(grid), kThreads};
}

}  // namespace ingot::cuda
