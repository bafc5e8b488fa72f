// A product of tiles in shared memory, several of which are on their way at once. The operands may have any
// indices, so a convolution is an implicit GEMM.
#include <algorithm>
#include <array>

#include "compiler/backends/cuda/tile.h"

namespace ingot::cuda {
namespace {

using loop::Contraction;
using loop::Nest;

/// Four warps, in a square, share a tile.
struct Sides {
  int64_t rows = 0;
  int64_t columns = 0;
};
constexpr std::array<Sides, kTileShapes> kSides = {
    {{128, 128}, {128, 64}, {64, 64}, {64, 32}, {32, 64}, {32, 32}}};

/// An f32 sum of more slices than this moves to f64 totals at each interval, which bounds its rounding error.
constexpr int64_t kLongestF32Slices = 256;
constexpr int64_t kFlushInterval = 32;
constexpr int64_t kMostParts = 8;
constexpr int64_t kFewestSlicesInPart = 6;
/// Leaves room for several blocks on a multiprocessor, and for a prologue's results.
constexpr int64_t kMostStagedBytes = int64_t{64} * 1024;

/// One operand's tiles, which lie in shared memory the way that it lies in global memory.
struct Side {
  Side(const loop::Operand& operand, Shape own, const Shape& depth)
      : operand(operand),
        axes(std::move(own)),
        isTurned(!axes.empty() && operand.format.together == 1 &&
                 prefers(axes.back(), depth.back(), {&operand.value, 1})),
        hasWidePacks(lanesOfOperand(operand, isTurned ? axes.back() : depth.back(), 8) *
                         byteSize(operand.value->dtype) >=
                     kPackBytes) {}

  loop::Operand operand;
  Shape axes;
  bool isTurned;
  bool hasWidePacks;
};

class ContractionEmitter {
 public:
  ContractionEmitter(const Site& site, const loop::Kernel& kernel)
      : site_(site),
        writer_(site.writer),
        kernel_(kernel),
        nest_(kernel.nests.front()),
        axes_(nest_),
        type_(nest_.as<Contraction>().left.format.element),
        products_(std::ssize(kernel.nests)) {
    sides_.emplace_back(nest_.as<Contraction>().left, axes_.rows, nest_.serialAxes);
    for (const Nest& nest : kernel.nests)
      sides_.emplace_back(nest.as<Contraction>().right, Shape{axes_.column}, nest_.serialAxes);
    plan();
  }

  Launch run() {
    const Shape grid = gridOf(tile_);
    const Sym tiles = product(grid);
    if (tiles == 0) return {0, kBlockThreads};
    // With more than one part there are at most kEnoughBlocks tiles, whatever the sizes.
    const Sym parts = max(min(min(floorDiv(slices_, kFewestSlicesInPart), kMostParts),
                              floorDiv(2 * kEnoughBlocks, max(tiles, 1))),
                          1);
    const Shape shares =
        writer_.split(writer_.define("block", "block", tiles * parts), loop::makeAxes("g", {tiles, parts}));
    const Shape place = writer_.split(shares[0], loop::makeAxes("g", grid));
    batch_ = Point().with(axes_.batch, writer_.split(place[0], axes_.batch));
    rows_ = {axes_.rows, place[1] * tile_.rows, tile_.rows};
    columns_ = {{axes_.column}, place[2] * tile_.columns, tile_.columns};
    writer_.line("const int warpRow = threadIdx.x / 64 * {}, warpColumn = threadIdx.x / 32 % 2 * {};",
                 tile_.rows / 2, tile_.columns / 2);
    const int64_t mark = site_.storage.mark();
    sum(shares[1], parts);
    site_.storage.release(mark);
    if (parts != 1) gather(shares, tiles, parts);
    finish();
    return {tiles * parts, kBlockThreads};
  }

 private:
  Shape gridOf(const Sides& tile) const {
    return {countOf(axes_.batch), ceilDiv(countOf(axes_.rows), tile.rows),
            ceilDiv(axes_.column.extent(), tile.columns)};
  }

  /// The largest tile that is not half empty and leaves enough blocks.
  void plan() {
    const bool hasWidePacks = std::ranges::all_of(sides_, &Side::hasWidePacks);
    const bool isCopied =
        std::ranges::all_of(sides_, [](const Side& side) { return side.operand.value.isLoad(); });
    const Sym depth = countOf(nest_.serialAxes);
    isLong_ = !isHalf(type_) && bounds(depth).max > kLongestF32Slices * 32;
    // Narrow packs, values in registers and f64 totals each take registers that the sums would.
    int64_t mostSums = isHalf(type_) && isCopied ? 128 * 128 : 128 * 64;
    if (!hasWidePacks || isLong_) mostSums = 64 * 64;
    const auto fits = [&](const Sides& tile) { return products_ * tile.rows * tile.columns <= mostSums; };
    const int hint = nest_.as<Contraction>().hint.tile;
    tile_ = *std::ranges::find_if(
        kSides.begin() + std::max(hint - 1, 0), kSides.end() - 1, [&](const Sides& tile) {
          return fits(tile) && (hint != 0 || (loop::estimatePoints(axes_.rows) > tile.rows / 2 &&
                                              loop::estimate(axes_.column.extent()) > tile.columns / 2 &&
                                              loop::estimate(product(gridOf(tile))) >= kEnoughBlocks));
        });
    const auto stageBytes = [&] {
      return (tile_.rows + (products_ * tile_.columns)) * Element::row(type_, depth_).bytes;
    };
    depth_ = isHalf(type_) && hasWidePacks && loop::estimate(depth) > 32 ? 64 : 32;
    if (3 * stageBytes() > kMostStagedBytes) depth_ /= 2;
    slices_ = ceilDiv(depth, depth_);
    stages_ = std::clamp<int64_t>(std::min(kMostStagedBytes / stageBytes(), bounds(slices_).max), 2, 4);
  }

  /// Each round starts to fetch one slice of the depth, and multiplies the oldest.
  void sum(const Sym& part, const Sym& parts) {
    const std::string sums =
        fmt::format("[{}][{}][{}][4] = {{}}", products_, tile_.rows / 32, tile_.columns / 16);
    writer_.line("float sums{};", sums);
    if (isLong_) writer_.line("double totals{};", sums);
    const Span depth{nest_.serialAxes, Sym::index("next", slices_) * depth_, depth_};
    std::vector<Tile> tiles;
    Values operands;
    for (const Side& side : sides_) {
      const Span& own = tiles.empty() ? rows_ : columns_;
      const Span& lines = side.isTurned ? depth : own;
      const Span& along = side.isTurned ? own : depth;
      const std::string array =
          site_.storage.shared("tiles", Element::row(type_, along.count), stages_ * lines.count);
      operands.push_back(
          fmt::format(fmt::runtime(side.isTurned ? "turned({} + oldest * {}, {})" : "{} + oldest * {} + {}"),
                      array, lines.count, tiles.empty() ? "warpRow" : "warpColumn"));
      tiles.emplace_back(site_, fmt::format("({} + newest * {})", array, lines.count), lines, along, batch_,
                         side.operand);
    }
    const std::string_view counter = bounds(slices_).max < INT32_MAX / 2 ? "int" : "i64";
    writer_.line("const {} first = {}, end = {};", counter, writer_.index(floorDiv(part * slices_, parts)),
                 writer_.index(floorDiv((part + 1) * slices_, parts)));
    writer_.line("int newest = 0;");
    writer_.block(
        fmt::format("ROLLED for ({} next = first; next < end + {}; ++next)", counter, stages_ - 1), [&] {
          writer_.line("const int oldest = newest == {} ? 0 : newest + 1;", stages_ - 1);
          writer_.line("const bool isReady = next >= first + {};", stages_ - 1);
          writer_.when("isReady", [&] {
            writer_.line("awaitCopies<{}>();", stages_ - 2);
            writer_.line("__syncthreads();");
          });
          for (Tile& tile : tiles) tile.declareRegisters();
          writer_.when("next < end", [&] { std::ranges::for_each(tiles, &Tile::fetch); });
          writer_.line("commitCopies();");
          for (int64_t i = 0; i < products_; ++i) {
            writer_.line("if (isReady) multiply({}, sums[{}], {}, {}, {});",
                         productType(type_, site_.allowsTf32), i, operands[0], operands[i + 1], depth_);
            if (isLong_)
              writer_.line("if (next % {1} == 0) moveSums(totals[{0}], sums[{0}]);", i, kFlushInterval);
          }
          writer_.when("next < end", [&] { std::ranges::for_each(tiles, &Tile::commit); });
          writer_.line("newest = oldest;");
        });
    for (int64_t i = 0; isLong_ && i < products_; ++i) writer_.line("moveSums(sums[{0}], totals[{0}]);", i);
  }

  void gather(const Shape& shares, const Sym& tiles, const Sym& parts) {
    const int64_t packs = products_ * tile_.rows * tile_.columns / 4;
    const std::string partials =
        site_.storage.workspace("partials", {"Pack<float, 4>", kPackBytes},
                                std::min(bounds(tiles * parts).max, 2 * kEnoughBlocks) * packs);
    writer_.line("if ({0} > 1 && !gatherSums(sums, {1} + {2}, {3} + {4}, {5}, {0})) return;",
                 writer_.index(parts), partials, writer_.index(shares[0] * parts * packs),
                 site_.storage.counters(kEnoughBlocks), writer_.index(shares[0]), writer_.index(shares[1]));
  }

  /// The sums pass through shared memory, so that the stores can run along the result's own layout.
  void finish() {
    writer_.line("__syncthreads();");
    Values results;
    for (int64_t i = 0; i < products_; ++i) {
      results.push_back(site_.storage.shared("result", Element::row(DType::F32, tile_.columns), tile_.rows));
      writer_.line("storeSums(sums[{}], {} + warpRow, warpColumn);", i, results.back());
    }
    writer_.line("__syncthreads();");
    Tile(site_, "", rows_, columns_, batch_, {kernel_.nests.back().stores.front().target})
        .drain([&](const Point& point, const Shape&, const Values& subscripts) {
          std::vector<Values> sums;
          for (const std::string& result : results) {
            Values& lanes = sums.emplace_back();
            for (const std::string& subscript : subscripts) lanes.push_back(result + subscript);
          }
          storeProducts(writer_, kernel_, point, sums);
        });
  }

  const Site& site_;
  Writer& writer_;
  const loop::Kernel& kernel_;
  const Nest& nest_;
  ProductAxes axes_;
  DType type_;
  int64_t products_;
  /// The first operand, and each second one.
  std::vector<Side> sides_;
  Sides tile_;
  int64_t depth_ = 0;
  int64_t stages_ = 0;
  Sym slices_;
  bool isLong_ = false;
  Point batch_;
  Span rows_;
  Span columns_;
};

}  // namespace

void storeProducts(Writer& writer, const loop::Kernel& kernel, Point point, const std::vector<Values>& sums) {
  point.reduced = sums.front();
  Evaluator first(writer, point);
  const std::vector<loop::Store>& stores = kernel.nests.front().stores;
  if (kernel.locals.empty()) first.store(stores);
  if (sums.size() == 1) return;
  point.reduced = sums.back();
  Evaluator second(writer, point);
  second.assume(stores.front().target, first.evaluate(stores.front().value));
  second.store(kernel.nests.back().stores);
}

Launch emitContraction(const Site& site, const loop::Kernel& kernel) {
  return ContractionEmitter(site, kernel).run();
}

}  // namespace ingot::cuda
