// A product of few rows, as in a decode step. A team of threads streams each column's weights once.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/backends/cuda/tile.h"
#include "ir/loop/work.h"

namespace ingot::cuda {
namespace {

using loop::Contraction;
using loop::Expr;
using loop::Nest;

/// A thread's f32 sum stays short, and a few long columns are better cut into parts.
constexpr int64_t kDeepest = int64_t{1} << 16;
constexpr int64_t kDeepestForFewColumns = 4096;
/// The loads that a thread has on their way at once.
constexpr int64_t kMostTrips = 4;
/// About as many as run at once. Further columns go to the same blocks, which have run their prologue.
constexpr int64_t kMostBlocks = 8 * kEnoughBlocks;

int64_t teamFor(const Nest& nest, int64_t packs, int64_t columns) {
  const int hint = nest.as<Contraction>().hint.tile;
  if (hint != 0) return std::max<int64_t>(kBlockThreads >> (2 * (hint - 1)), 8);
  if (packs >= 2 * kBlockThreads && columns * kBlockThreads <= 4 * kEnoughThreads) return kBlockThreads;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(packs, 1, kWarp))));
}

class VectorProductEmitter {
 public:
  VectorProductEmitter(const Site& site, const loop::Kernel& kernel)
      : writer_(site.writer),
        kernel_(kernel),
        nest_(kernel.nests.front()),
        axes_(nest_),
        rows_(bounds(countOf(axes_.rows)).max) {
    const loop::Operand& right = nest_.as<Contraction>().right;
    const int64_t bits = right.format.together > 1 ? right.format.bits : 16;
    lanes_ = lanesOfOperand(right, nest_.serialAxes.back(), 8 * kPackBytes / bits);
    packs_ = *exactDiv(countOf(nest_.serialAxes), lanes_);
  }

  Launch run() {
    Shape outer = axes_.batch;
    outer.push_back(axes_.column);
    const Sym columns = countOf(outer);
    if (countOf(nest_.axes) == 0) return {0, kBlockThreads};
    team_ = teamFor(nest_, loop::estimate(packs_), loop::estimate(columns));
    const int64_t teams = kBlockThreads / team_;
    const Sym groups = ceilDiv(columns, teams);
    writer_.line("const int member = threadIdx.x % {};", team_);
    if (team_ > kWarp) writer_.line("__shared__ float scratch[{}];", team_ / kWarp);
    writer_.loop("group", "block", groups, kMostBlocks, [&](const Sym& group) {
      const Sym wanted = writer_.define(
          "column", fmt::format("{} + threadIdx.x / {}", writer_.index(group * teams), team_), columns);
      const std::string exists = writer_.inRange(wanted, teams);
      const Point column = Point().with(outer, writer_.split(clamped(wanted, exists), outer));
      sum(column);
      for (int64_t row = 0; row < rows_; ++row) finish(column, row, exists);
    });
    return {min(groups, kMostBlocks) * min(countOf(axes_.rows), 1), kBlockThreads};
  }

 private:
  /// Threads past the end repeat other work, so that no branch keeps loads from starting together.
  Sym clamped(const Sym& index, const std::string& exists) {
    if (exists.empty()) return index;
    return writer_.define("inside", fmt::format("{} ? {} : 0", exists, writer_.index(index)), index.extent());
  }

  Point atRow(const Point& point, int64_t row) const {
    return point.with(axes_.rows,
                      loop::unflatten(min(row, countOf(axes_.rows) - 1), loop::extentsOf(axes_.rows)));
  }

  void sum(const Point& column) {
    writer_.line("float sums[{}][{}] = {{}};", rows_, kernel_.nests.size());
    const int64_t all = ceilDiv(bounds(packs_).max, team_).value();
    const int64_t trips = ceilDiv(all, ceilDiv(all, kMostTrips)).value();
    writer_.loop("round", "0", ceilDiv(packs_, trips * team_), 1, [&](const Sym& round) {
      writer_.unrolled("trip", trips, [&](const Sym& trip) {
        const Sym pack =
            writer_.define("pack", writer_.index(((round * trips) + trip) * team_) + " + member", packs_);
        const std::string exists = writer_.inRange(pack, trips * team_);
        multiply(column.with(nest_.serialAxes, writer_.split(clamped(pack, exists), nest_.serialAxes, lanes_),
                             lanes_),
                 exists);
      });
    });
  }

  void multiply(const Point& step, const std::string& exists) {
    const auto widened = [&](const Point& point, const Expr& value) {
      // A weight that was decoded need not be rounded to the activations' type.
      const bool isDecoded =
          !value.isLoad() && isHalf(value->dtype) && value->operands[0]->dtype == DType::F32;
      return Evaluator(writer_, point)
          .evaluate(isDecoded ? value->operands[0] : Expr::cast(value, DType::F32));
    };
    std::vector<Values> weights;
    for (const Nest& nest : kernel_.nests)
      weights.push_back(widened(step, nest.as<Contraction>().right.value));
    for (int64_t row = 0; row < rows_; ++row) {
      const Values values = widened(atRow(step, row), nest_.as<Contraction>().left.value);
      for (size_t i = 0; i < weights.size(); ++i) {
        const std::string total = writer_.fresh("total");
        writer_.line("float {} = sums[{}][{}];", total, row, i);
        for (int64_t lane = 0; lane < lanes_; ++lane)
          writer_.line("{0} = fmaf({1}, {2}, {0});", total, values[lane], weights[i][lane]);
        writer_.line("sums[{0}][{1}] = {2} ? {3} : sums[{0}][{1}];", row, i, exists.empty() ? "true" : exists,
                     total);
      }
    }
  }

  void finish(const Point& column, int64_t row, const std::string& exists) {
    std::vector<Values> sums;
    for (size_t i = 0; i < kernel_.nests.size(); ++i) {
      sums.push_back({fmt::format("sums[{}][{}]", row, i)});
      writer_.line("{0} = reduceTeam<{1}, Sum>({0}{2});", sums.back()[0], team_,
                   team_ > kWarp ? ", scratch" : "");
    }
    const Sym hasRow = isLess(row, countOf(axes_.rows));
    writer_.when(both(both(exists, hasRow == 1 ? "" : writer_.index(hasRow)), "member == 0"),
                 [&] { storeProducts(writer_, kernel_, atRow(column, row), sums); });
  }

  Writer& writer_;
  const loop::Kernel& kernel_;
  const Nest& nest_;
  ProductAxes axes_;
  int64_t rows_;
  int64_t lanes_ = 1;
  Sym packs_;
  int64_t team_ = 1;
};

}  // namespace

bool isVectorProduct(const Nest& nest) {
  const loop::Operand& right = nest.as<Contraction>().right;
  const Range depth = bounds(countOf(nest.serialAxes));
  return loop::hasFewRows(nest) && depth.min > 0 &&
         depth.max <= (loop::estimatePoints(nest.axes) < kEnoughBlocks ? kDeepestForFewColumns : kDeepest) &&
         (right.format.together > 1 || !prefers(nest.axes.back(), nest.serialAxes.back(), {&right.value, 1}));
}

Launch emitVectorProduct(const Site& site, const loop::Kernel& kernel) {
  return VectorProductEmitter(site, kernel).run();
}

}  // namespace ingot::cuda
