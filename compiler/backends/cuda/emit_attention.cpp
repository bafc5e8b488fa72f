// Tiled attention with an online softmax. Each warp takes 16 queries, and the block shares tiles of keys and
// values.
#include <algorithm>

#include "compiler/backends/cuda/arithmetic.h"
#include "compiler/backends/cuda/tile.h"

namespace ingot::cuda {
namespace {

using loop::Nest;

constexpr int64_t kWarpQueries = 16;
constexpr int64_t kThreads = 4 * kWarp;
/// What a block may declare.
constexpr int64_t kSharedBytes = int64_t{48} * 1024;

struct Shapes {
  explicit Shapes(const Nest& nest)
      : type(nest.as<loop::Attention>().format.element),
        keyFeatures(ceilDiv(nest.serialAxes[1].extent(), 16).value() * 16),
        valueFeatures(ceilDiv(nest.axes[3].extent(), 8).value() * 8) {
    const int64_t heads = loop::estimate(nest.axes[0].extent() * nest.axes[2].extent());
    const int64_t all = loop::estimate(nest.axes[1].extent());
    while (queries > kWarpQueries && (queries / 2 >= all || heads * all / queries < kEnoughBlocks / 2))
      queries /= 2;
    if (bytes() > kSharedBytes) keys /= 2;
    while (bytes() > kSharedBytes) queries /= 2;
  }

  int64_t bytes() const {
    const auto row = [&](int64_t length) { return (length * byteSize(type)) + kPackBytes; };
    const int64_t inputs = ((queries + keys) * row(keyFeatures)) + ((valueFeatures + queries) * row(keys));
    return std::max(inputs, queries * ((4 * valueFeatures) + kPackBytes)) + (8 * queries);
  }

  DType type;
  int64_t keyFeatures;
  int64_t valueFeatures;
  int64_t queries = 4 * kWarpQueries;
  int64_t keys = 32;
};

class AttentionEmitter {
 public:
  AttentionEmitter(Writer& writer, const Nest& nest, bool allowsTf32)
      : writer_(writer),
        nest_(nest),
        shapes_(nest),
        product_(productType(shapes_.type, allowsTf32)),
        form_(nest.as<loop::Attention>()),
        at_(nest),
        isSplit_(nest.serialAxes.size() > 2),
        hasQueries_(shapes_.queries < 4 * kWarpQueries ? fmt::format("warpRow < {}", shapes_.queries) : "") {}

  Launch run() {
    const Sym parts = isSplit_ ? nest_.serialAxes[2].extent() : 1;
    const Shape grid = {at_.batch.extent(), at_.head.extent(), ceilDiv(at_.query.extent(), shapes_.queries),
                        parts};
    if (product(grid) * shapes_.valueFeatures == 0) return {0, kThreads};
    declareShared();
    const Shape place =
        writer_.split(writer_.define("block", "blockIdx.x", product(grid)), loop::makeAxes("g", grid));
    head_ = Point().with(at_.batch, place[0]).with(at_.head, place[1]);
    if (isSplit_) head_ = head_.with(nest_.serialAxes[2], place[3]);
    queries_ = {{at_.query}, place[2] * shapes_.queries, shapes_.queries};

    fill({inputTile("queries", queries_, keyFeatures(), form_.query)});
    writer_.line("float sums[1][{}][4] = {{}};", shapes_.valueFeatures / 8);
    writer_.line("Softmax softmax = {{{{-infinity(), -infinity()}}, {{0.0f, 0.0f}}}};");
    const Sym rounds = ceilDiv(at_.key.extent(), shapes_.keys);
    writer_.loop("round", writer_.index(place[3]), rounds, parts.value(), [&](const Sym& round) {
      const Span keys{{at_.key}, round * shapes_.keys, shapes_.keys};
      if (form_.keyEnd && rounds != 1)
        writer_.line("if ({} >= {}) break;", writer_.index(keys.first),
                     keyEndOf(queries_.first + shapes_.queries - 1));
      fill({inputTile("keys", keys, keyFeatures(), form_.key),
            inputTile("values", valueFeatures(), keys, form_.value)});
      writer_.line("__syncthreads();");
      writer_.when(hasQueries_, [&] { attend(keys.first); });
      writer_.line("__syncthreads();");
    });
    finish();
    return {product(grid), kThreads};
  }

 private:
  std::string keyEndOf(const Sym& query) const {
    return writer_.index(loop::substitute((*form_.keyEnd)->integer, Shape{at_.query}, Shape{query}));
  }
  Span keyFeatures() const { return {{at_.keyFeature}, 0, shapes_.keyFeatures}; }
  Span valueFeatures() const { return {{at_.valueFeature}, 0, shapes_.valueFeatures}; }

  void declareShared() {
    const std::string_view type = typeName(shapes_.type);
    writer_.block(
        "union Tiles",
        [&] {
          writer_.block(
              "struct",
              [&] {
                writer_.line("Row<{}, {}> queries[{}], keys[{}];", type, shapes_.keyFeatures, shapes_.queries,
                             shapes_.keys);
                writer_.line("Row<{}, {}> weights[{}], values[{}];", type, shapes_.keys, shapes_.queries,
                             shapes_.valueFeatures);
              },
              " in;");
          writer_.line("Row<float, {}> result[{}];", shapes_.valueFeatures, shapes_.queries);
        },
        ";");
    writer_.line("__shared__ Tiles tiles;");
    writer_.line("__shared__ float largest[{0}], totals[{0}];", shapes_.queries);
    writer_.line("const int warpRow = threadIdx.x / 32 * {};", kWarpQueries);
  }

  Tile inputTile(const std::string& name, const Span& rows, const Span& columns, const loop::Expr& operand) {
    return {writer_, "tiles.in." + name, rows, columns, head_, {operand}, kThreads};
  }

  static void fill(std::vector<Tile> tiles) {
    for (Tile& tile : tiles) {
      tile.declareRegisters();
      tile.fetch();
    }
    for (Tile& tile : tiles) tile.commit();
  }

  void attend(const Sym& firstKey) {
    writer_.line("float scores[1][{}][4] = {{}};", shapes_.keys / 8);
    writer_.line("multiply({}, scores, tiles.in.queries + warpRow, tiles.in.keys);", product_);
    writer_.unrolled("e", shapes_.keys / 2,
                     [&](const Sym& element) { adjustScore(firstKey, writer_.index(element)); });
    writer_.line("softmax.update(scores, sums);");
    writer_.line("storeSums(scores, tiles.in.weights + warpRow, 0);");
    writer_.line("__syncwarp();");
    writer_.line("multiply({}, sums, tiles.in.weights + warpRow, tiles.in.values);", product_);
  }

  /// Scales a score, and applies the bias and the masks.
  void adjustScore(const Sym& firstKey, const std::string& element) {
    writer_.line("float& score = scores[0][{0} / 4][{0} % 4];", element);
    const Sym query = writer_.define(
        "query", fmt::format("{} + warpRow + fragmentRow({} % 4)", writer_.index(queries_.first), element),
        at_.query.extent());
    const Sym key = writer_.define(
        "key", fmt::format("{0} + {1} / 4 * 8 + fragmentColumn({1} % 4)", writer_.index(firstKey), element),
        at_.key.extent());
    const std::string visible =
        both(both(writer_.inRange(query, shapes_.queries), writer_.inRange(key, shapes_.keys)),
             form_.keyEnd ? key.asAtom()->name + " < " + keyEndOf(query) : "");
    writer_.when(visible, [&] {
      writer_.line("score *= {};", realLiteral(static_cast<float>(form_.scale), DType::F32));
      Evaluator evaluator(writer_, head_.with(at_.query, query).with(at_.key, key));
      if (form_.kept) writer_.line("if ({} == 0) score = 0.0f;", evaluator.evaluate(*form_.kept)[0]);
      if (form_.bias) writer_.line("score += {};", evaluator.evaluate(*form_.bias)[0]);
    });
    if (!visible.empty()) writer_.line("else score = -infinity();");
  }

  void finish() {
    // A block may have had no keys, and then has not yet waited for its queries.
    writer_.line("__syncthreads();");
    writer_.when(hasQueries_, [&] {
      writer_.line("storeSums(sums, tiles.result + warpRow, 0);");
      writer_.block("UNROLL for (int half = 0; half < 2; ++half)", [&] {
        writer_.line("if (fragmentColumn(0) != 0) break;");
        writer_.line("largest[warpRow + fragmentRow(2 * half)] = softmax.largest[half];");
        writer_.line("totals[warpRow + fragmentRow(2 * half)] = softmax.total[half];");
      });
    });
    writer_.line("__syncthreads();");
    Tile(writer_, "tiles.result", queries_, valueFeatures(), head_, {nest_.stores.front().target}, kThreads)
        .drain([&](const Point& point, const Shape& rows) {
          isSplit_ ? storePart(point, rows[0]) : storeMean(point, rows);
        });
  }

  void storeMean(Point point, const Shape& rows) {
    for (int64_t lane = 0; lane < point.lanes; ++lane) {
      const std::string total = fmt::format("totals[{}]", writer_.index(rows[lane]));
      const std::string mean = writer_.fresh("mean");
      writer_.line("const float {} = {} / {};", mean, point.reduced[lane],
                   form_.safe ? fmt::format("({0} == 0 ? infinity() : {0})", total) : total);
      point.reduced[lane] = mean;
    }
    Evaluator(writer_, point).store(nest_.stores);
  }

  /// Features are consecutive in the first target, so all lanes have the same row.
  void storePart(const Point& point, const Sym& row) {
    Evaluator evaluator(writer_, point);
    evaluator.store({nest_.stores[0]});
    writer_.when(writer_.index(point.at(at_.valueFeature, 0)) + " == 0", [&] {
      writer_.line("*{} = largest[{}];", evaluator.addressOf(nest_.stores[1].target), writer_.index(row));
      writer_.line("*{} = totals[{}];", evaluator.addressOf(nest_.stores[2].target), writer_.index(row));
    });
  }

  Writer& writer_;
  const Nest& nest_;
  Shapes shapes_;
  std::string product_;
  const loop::Attention& form_;
  loop::AttentionAxes at_;
  bool isSplit_;
  /// The other warps only help to move tiles.
  std::string hasQueries_;
  Point head_;
  Span queries_;
};

}  // namespace

int64_t attentionBlocks(const Nest& nest) {
  return loop::estimate(nest.axes[0].extent() * nest.axes[2].extent() *
                        ceilDiv(nest.axes[1].extent(), Shapes(nest).queries));
}

Launch emitAttention(Writer& writer, const Nest& nest, bool allowsTf32) {
  return AttentionEmitter(writer, nest, allowsTf32).run();
}

}  // namespace ingot::cuda
