// Tiled attention with an online softmax. Each warp takes 16 queries and some of a tile's keys, while the
// next tile is on its way. With few queries, as in decoding, warps and then blocks share out the keys.
#include <algorithm>

#include "compiler/backends/cuda/arithmetic.h"
#include "compiler/backends/cuda/tile.h"

namespace ingot::cuda {
namespace {

using loop::Expr;
using loop::Nest;

constexpr int64_t kWarpQueries = 16;
constexpr int64_t kWarps = kBlockThreads / kWarp;
constexpr int64_t kMostParts = 32;
/// Two tiles are fetched in about the time of one.
constexpr int64_t kFewestRoundsInPart = 2;

struct Shapes {
  explicit Shapes(const Nest& nest)
      : type(nest.as<loop::Attention>().format.element),
        keyFeatures(ceilDiv(nest.serialAxes[1].extent(), 16).value() * 16),
        valueFeatures(ceilDiv(nest.axes[3].extent(), 16).value() * 16) {
    const int64_t heads = loop::estimate(nest.axes[0].extent() * nest.axes[2].extent());
    const int64_t all = loop::estimate(nest.axes[1].extent());
    while (queryWarps > 1 && (queries() / 2 >= all || heads * all / queries() < kEnoughBlocks / 2))
      queryWarps /= 2;
    keyWarps = kWarps / queryWarps;
    warpKeys = std::max<int64_t>((isHalf(type) && valueFeatures <= 128 ? 64 : 32) / keyWarps, 16);
    while (bytes() > kMostSharedBytes) (warpKeys > 16 ? warpKeys : keyWarps > 1 ? keyWarps : queryWarps) /= 2;
  }

  int64_t queries() const { return queryWarps * kWarpQueries; }
  int64_t keys() const { return keyWarps * warpKeys; }
  int64_t warpRows() const { return queries() * keyWarps; }

  int64_t bytes() const {
    const int64_t inputs = ((queries() + (2 * keys())) * Element::row(type, keyFeatures).bytes) +
                           (2 * keys() * Element::row(type, valueFeatures).bytes) +
                           (isHalf(type) ? 0 : warpRows() * Element::row(type, warpKeys).bytes);
    return std::max(inputs, warpRows() * (Element::row(DType::F32, valueFeatures).bytes + 16));
  }

  DType type;
  int64_t keyFeatures;
  int64_t valueFeatures;
  int64_t queryWarps = kWarps;
  int64_t keyWarps = 1;
  int64_t warpKeys = 0;
};

class AttentionEmitter {
 public:
  AttentionEmitter(const Site& site, const Nest& nest)
      : site_(site),
        writer_(site.writer),
        nest_(nest),
        shapes_(nest),
        product_(productType(shapes_.type, site.allowsTf32)),
        form_(nest.as<loop::Attention>()),
        at_(nest),
        works_(shapes_.queryWarps * shapes_.keyWarps < kWarps ? fmt::format("warpKey < {}", shapes_.keys())
                                                              : "") {}

  Launch run() {
    const Shape grid = {at_.batch.extent(), at_.head.extent(),
                        ceilDiv(at_.query.extent(), shapes_.queries())};
    const Sym tiles = product(grid);
    if (tiles * shapes_.valueFeatures == 0) return {0, kBlockThreads};
    rounds_ = ceilDiv(at_.key.extent(), shapes_.keys());
    // With more than one part there are at most kEnoughBlocks tiles, whatever the sizes.
    parts_ = max(min(min(ceilDiv(rounds_, kFewestRoundsInPart), kMostParts),
                     floorDiv(2 * kEnoughBlocks, max(tiles, 1))),
                 1);
    const Shape shares =
        writer_.split(writer_.define("block", "block", tiles * parts_), loop::makeAxes("g", {tiles, parts_}));
    const Shape place = writer_.split(shares[0], loop::makeAxes("g", grid));
    head_ = Point().with(at_.batch, place[0]).with(at_.head, place[1]);
    queries_ = {{at_.query}, place[2] * shapes_.queries(), shapes_.queries()};
    writer_.line("const int warpRow = threadIdx.x / 32 % {0} * {1}, warpKey = threadIdx.x / 32 / {0} * {2};",
                 shapes_.queryWarps, kWarpQueries, shapes_.warpKeys);
    writer_.line("const int queryCount = lesser({}, {});", writer_.index(at_.query.extent() - queries_.first),
                 shapes_.queries());
    findRounds(shares[1]);
    const int64_t mark = site_.storage.mark();
    sum();
    site_.storage.release(mark);
    finish(shares, tiles);
    return {tiles * parts_, kBlockThreads};
  }

 private:
  std::string keyEndOf(const Sym& query) const {
    return writer_.index(loop::substitute((*form_.keyEnd)->integer, Shape{at_.query}, Shape{query}));
  }
  Span keyFeatures() const { return {{at_.keyFeature}, 0, shapes_.keyFeatures}; }
  Span valueFeatures() const { return {{at_.valueFeature}, 0, shapes_.valueFeatures}; }

  /// The least or the greatest that a bound on the keys is for any of the block's queries.
  std::string extremeOf(const Expr& bound, std::string_view combiner) {
    if (!dependsOn(bound, at_.query)) return Evaluator(writer_, head_).evaluate(bound)[0];
    const Sym query = writer_.define("query", writer_.index(queries_.first) + " + threadIdx.x % queryCount",
                                     at_.query.extent());
    const std::string scratch = writer_.fresh("scratch");
    writer_.line("__shared__ i64 {}[{}];", scratch, kWarps);
    return fmt::format("reduceTeam<{}, {}>({}, {})", kBlockThreads, combiner,
                       Evaluator(writer_, head_.with(at_.query, query)).evaluate(bound)[0], scratch);
  }

  /// Declares this block's tiles of keys: `first`, and each `parts` further before `end`.
  void findRounds(const Sym& part) {
    writer_.line("i64 from = 0, to = {};", writer_.index(at_.key.extent()));
    if (form_.seenFrom) {
      // After a failed check, the step that finds these may not have run.
      writer_.line("from = lesser(greater({}, 0), to);", extremeOf(*form_.seenFrom, "Min"));
      writer_.line("to = lesser(greater({}, 0), to);", extremeOf(*form_.seenTo, "Max"));
    }
    if (form_.keyEnd) writer_.line("to = lesser(to, {});", keyEndOf(queries_.first + shapes_.queries() - 1));
    writer_.line("const int start = from / {0}, end = (to + {0} - 1) / {0}, first = start + {1};",
                 shapes_.keys(), writer_.index(part));
    // A cache that is mostly empty leaves some blocks nothing to do.
    writer_.line("const int parts = greater(lesser({}, (end - start + {}) / {}), 1);", writer_.index(parts_),
                 kFewestRoundsInPart - 1, kFewestRoundsInPart);
    if (parts_ != 1) writer_.line("if ({} >= parts) return;", writer_.index(part));
  }

  void sum() {
    Storage& storage = site_.storage;
    const DType type = shapes_.type;
    const std::string queries =
        storage.shared("queries", Element::row(type, shapes_.keyFeatures), shapes_.queries());
    const std::string keys =
        storage.shared("keys", Element::row(type, shapes_.keyFeatures), 2 * shapes_.keys());
    const std::string values =
        storage.shared("values", Element::row(type, shapes_.valueFeatures), 2 * shapes_.keys());
    const std::string weights =
        isHalf(type) ? ""
                     : storage.shared("weights", Element::row(type, shapes_.warpKeys), shapes_.warpRows());
    Tile queryTile(site_, queries, queries_, keyFeatures(), head_, {form_.query});
    queryTile.declareRegisters();
    queryTile.fetch();
    queryTile.commit();
    writer_.line("float sums[1][{}][4] = {{}};", shapes_.valueFeatures / 8);
    writer_.line("Softmax<decltype({})> softmax = {{{{-infinity(), -infinity()}}, {{0.0f, 0.0f}}}};",
                 product_);

    const Span next{{at_.key}, Sym::index("next", rounds_) * shapes_.keys(), shapes_.keys()};
    std::vector<Tile> tiles = {
        {site_, "(" + keys + " + newest)", next, keyFeatures(), head_, {form_.key}},
        {site_, "(" + values + " + newest)", next, valueFeatures(), head_, {form_.value}}};
    writer_.block("ROLLED for (int next = first, newest = 0; next < end + parts; next += parts)", [&] {
      writer_.line("const int oldest = {} - newest;", shapes_.keys());
      writer_.when("next != first", [&] {
        writer_.line("awaitCopies<0>();");
        writer_.line("__syncthreads();");
      });
      // Values that pass through registers are stored at once, since the sums need those.
      writer_.when("next < end", [&] {
        for (Tile& tile : tiles) {
          tile.declareRegisters();
          tile.fetch();
          tile.commit();
        }
      });
      writer_.line("commitCopies();");
      writer_.when(both("next != first", works_), [&] {
        weigh(queries, keys + " + oldest + warpKey");
        mix(weights, "turned(" + values + " + oldest + warpKey, 0)");
      });
      writer_.line("newest = oldest;");
    });
    // A block may have had no keys, and then has not yet waited for its queries.
    writer_.line("commitCopies();");
    writer_.line("awaitCopies<0>();");
    writer_.line("__syncthreads();");
  }

  void weigh(const std::string& queries, const std::string& keys) {
    writer_.line("float scores[1][{}][4] = {{}};", shapes_.warpKeys / 8);
    writer_.line("multiply({}, scores, {} + warpRow, {}, {});", product_, queries, keys, shapes_.keyFeatures);
    writer_.unrolled("e", shapes_.warpKeys / 2,
                     [&](const Sym& element) { adjustScore(writer_.index(element)); });
    writer_.line("softmax.update(scores, sums);");
  }

  void mix(const std::string& weights, const std::string& values) {
    if (weights.empty()) {
      writer_.line("mixValues({}, sums, scores, {});", product_, values);
      return;
    }
    const std::string own = fmt::format("{} + threadIdx.x / 32 * {}", weights, kWarpQueries);
    writer_.line("storeSums(scores, {}, 0);", own);
    writer_.line("__syncwarp();");
    writer_.line("multiply({}, sums, {}, {}, {});", product_, own, values, shapes_.warpKeys);
  }

  /// Scales a score, and applies the bias and the masks.
  void adjustScore(const std::string& element) {
    writer_.line("float& score = scores[0][{0} / 4][{0} % 4];", element);
    const Sym query = writer_.define(
        "query", fmt::format("{} + warpRow + fragmentRow({} % 4)", writer_.index(queries_.first), element),
        at_.query.extent());
    const Sym key = writer_.define(
        "key",
        fmt::format("i64(next - parts) * {0} + warpKey + {1} / 4 * 8 + fragmentColumn({1} % 4)",
                    shapes_.keys(), element),
        at_.key.extent());
    const std::string visible =
        both(both(writer_.inRange(query, shapes_.queries()), writer_.inRange(key, shapes_.keys())),
             form_.keyEnd ? key.asAtom()->name + " < " + keyEndOf(query) : "");
    writer_.when(visible, [&] {
      writer_.line("score *= {};", realLiteral(static_cast<float>(form_.scale), DType::F32));
      Evaluator evaluator(writer_, head_.with(at_.query, query).with(at_.key, key));
      if (form_.kept) writer_.line("if ({} == 0) score = 0.0f;", evaluator.evaluate(*form_.kept)[0]);
      if (form_.bias) writer_.line("score += {};", evaluator.evaluate(*form_.bias)[0]);
    });
    if (!visible.empty()) writer_.line("else score = -infinity();");
  }

  /// Joins the sums of the warps, and then those of the blocks.
  void finish(const Shape& shares, const Sym& tiles) {
    Storage& storage = site_.storage;
    const Element row = Element::row(DType::F32, shapes_.valueFeatures);
    const Element weight("Weight", 8);
    const int64_t queries = shapes_.queries();
    const std::string result = storage.shared("result", row, shapes_.warpRows());
    const std::string ofWarps = storage.shared("ofWarps", weight, shapes_.warpRows());
    const std::string merged = storage.shared("merged", weight, queries);
    writer_.when(works_, [&] {
      writer_.line("storeSums(sums, {} + threadIdx.x / 32 * {}, 0);", result, kWarpQueries);
      writer_.line("softmax.store({} + threadIdx.x / 32 * {});", ofWarps, kWarpQueries);
    });
    writer_.line("__syncthreads();");
    const auto merge = [&](const std::string& to, const std::string& from, const std::string& count) {
      writer_.line("mergeParts({}, {}, queryCount, {}, {});", to, from, queries, count);
    };
    const std::string warps = std::to_string(shapes_.keyWarps);
    if (parts_ != 1) {
      const int64_t rows = std::min(bounds(tiles * parts_).max, 2 * kEnoughBlocks) * queries;
      const std::string sums = storage.workspace("partials", row, rows);
      const std::string weights = storage.workspace("ofBlocks", weight, rows);
      const std::string counters = storage.counters(kEnoughBlocks);
      const auto partial = [&](const Sym& part) {
        return fmt::format("{0} + {2}, {1} + {2}", sums, weights,
                           writer_.index(((shares[0] * parts_) + part) * queries));
      };
      writer_.when("parts > 1", [&] {
        merge(partial(shares[1]), result + ", " + ofWarps, warps);
        writer_.line("if (!arrivesLast({} + {}, parts)) return;", counters, writer_.index(shares[0]));
        merge(result + ", " + merged, partial(0), "parts");
      });
    }
    writer_.when("parts == 1", [&] { merge(result + ", " + merged, result + ", " + ofWarps, warps); });
    writer_.line("__syncthreads();");
    Tile(site_, "", queries_, valueFeatures(), head_, {nest_.stores.front().target})
        .drain([&](Point point, const Shape& rows, const Values& subscripts) {
          for (int64_t lane = 0; lane < point.lanes; ++lane) {
            const std::string total = fmt::format("{}[{}].total", merged, writer_.index(rows[lane]));
            point.reduced.push_back(writer_.fresh("mean"));
            writer_.line("const float {} = {}{} / {};", point.reduced.back(), result, subscripts[lane],
                         form_.safe ? fmt::format("({0} == 0 ? infinity() : {0})", total) : total);
          }
          Evaluator(writer_, point).store(nest_.stores);
        });
  }

  const Site& site_;
  Writer& writer_;
  const Nest& nest_;
  Shapes shapes_;
  std::string product_;
  const loop::Attention& form_;
  loop::AttentionAxes at_;
  /// Any other warps only help to move tiles.
  std::string works_;
  Sym rounds_;
  Sym parts_;
  Point head_;
  Span queries_;
};

}  // namespace

Launch emitAttention(const Site& site, const Nest& nest) { return AttentionEmitter(site, nest).run(); }

}  // namespace ingot::cuda
