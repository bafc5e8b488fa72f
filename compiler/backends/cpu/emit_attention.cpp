// Tiled attention with an online softmax.
//
// Everything is transposed, so that vectors run across queries: scores are K * Q^T and the result is V^T * P.
// Keys and values are then read one scalar at a time, in place and with any strides, only a block of queries
// is packed, and the softmax needs no operation across lanes.
#include <algorithm>
#include <limits>

#include "compiler/backends/cpu/emitters.h"
#include "compiler/backends/cpu/matrix_unit.h"
#include "compiler/backends/cpu/register_tile.h"
#include "compiler/backends/cpu/vector_math.h"

namespace ingot::cpu {
namespace {

/// Keys in one round of the softmax: whole tiles on common targets, whose scores fit the first-level cache.
constexpr int64_t kKeyBlock = 48;
constexpr int64_t kMatrixKeyBlock = 4 * kMatrixSide;
/// The level of a block's largest weight, in an integer format.
constexpr int64_t kWeightLevels = INT16_MAX;
static_assert(kKeyBlock * kWeightLevels * loop::Attention::kMostValueLevel <= INT32_MAX);

TileShape chooseTile(int64_t queries, const Target& target, RegisterUse use) {
  std::vector<TileShape> shapes;
  for (int64_t vectors = target.vectorRegisters / 8; vectors > 0; --vectors)
    shapes.push_back(TileShape::tallest(target, vectors, use));
  return std::ranges::min(shapes, {}, [&](const TileShape& shape) {
    return static_cast<double>(ceilDiv(queries, shape.vectors * target.lanes).value()) *
           shape.cycles(kKeyBlock);
  });
}

/// Transposes a square of vectors by interleaving its halves repeatedly.
Values transposed(Builder& builder, Values rows) {
  const auto count = std::ssize(rows);
  for (int64_t round = 1; round < count; round *= 2) {
    Values next;
    for (int64_t row = 0; row < count; ++row) {
      std::vector<int64_t> lanes(count);
      for (int64_t lane = 0; lane < count; ++lane)
        lanes[lane] = (row % 2) * count / 2 + lane / 2 + (lane % 2) * count;
      next.push_back(builder.shuffle(rows[row / 2], rows[row / 2 + count / 2], lanes));
    }
    rows = std::move(next);
  }
  return rows;
}

class AttentionEmitter {
 public:
  AttentionEmitter(Evaluator& evaluator, const loop::Nest& nest)
      : evaluator_(evaluator),
        builder_(evaluator.builder()),
        nest_(nest),
        lanes_(evaluator.lanes()),
        form_(nest.as<loop::Attention>()),
        at_(nest),
        valueFeatures_(at_.valueFeature.extent().value() - (form_.isPartial ? 2 : 0)),
        multiplier_(evaluator.target(), form_.format, form_.format),
        word_(elementOf(form_.format.word())),
        matrix_(evaluator.target().matrixProductFor(form_.format, form_.format)),
        keyBlock_(matrix_ != nullptr ? kMatrixKeyBlock : kKeyBlock),
        tile_(chooseTile(loop::estimate(at_.query.extent()), evaluator.target(),
                         {.spare = multiplier_.instruction().accumulates ? 1 : 2})),
        width_(tile_.vectors * lanes_),
        queries_(reserveRows(at_.keyFeature.extent().value())),
        scores_(reserveRows(keyBlock_ + tile_.rows)),
        results_(reserveRows(at_.valueFeature.extent().value())),
        largest_(evaluator.reserveScratch(width_)),
        totals_(evaluator.reserveScratch(width_)),
        rescales_(evaluator.reserveScratch(width_)),
        shares_(evaluator.reserveScratch(width_)),
        square_(evaluator.reserveScratch(lanes_ * lanes_)) {}

  Sym run(Value tile) {
    const Shape extents = {at_.batch.extent(), at_.head.extent(), ceilDiv(at_.query.extent(), width_)};
    const int64_t cycles =
        loop::estimate(at_.key.extent() * (at_.keyFeature.extent() + at_.valueFeature.extent())) *
        tile_.vectors;
    return distribute(evaluator_, tile, product(extents), cycles, [&](const Sym& unit) {
      Shape indices = loop::unflatten(unit, extents);
      for (size_t i = 0; i < indices.size(); ++i) indices[i] = evaluator_.name(indices[i], extents[i]);
      head_ = Point().with(at_.batch, indices[0]).with(at_.head, indices[1]);
      firstVector_ = indices[2] * tile_.vectors;
      builder_.isolated([&] { packQueries(); });
      clear();
      const std::pair<Sym, Sym> keys = keysSeenBy(indices[2] * width_);
      const auto addBlocks = [&] {
        evaluator_.repeat(ceilDiv(keys.second - keys.first, keyBlock_), [&](const Sym& block) {
          const Sym first = keys.first + block * keyBlock_;
          const Sym count = min(keyBlock_, keys.second - first);
          builder_.isolated([&] {
            matrix_ != nullptr ? computeScoresInMatrices(first, count) : computeScores(first, count);
          });
          builder_.isolated([&] { updateSoftmax(first, count); });
          builder_.isolated(
              [&] { matrix_ != nullptr ? addValuesInMatrices(first, count) : addValues(first, count); });
        });
      };
      matrix_ != nullptr ? withMatrixUnit(evaluator_, kMatrixSide, kMatrixSide, addBlocks) : addBlocks();
      builder_.isolated([&] { finish(); });
    });
  }

 private:
  /// Scratch rows of one element for each query, padded to whole squares.
  int64_t reserveRows(int64_t rows) {
    return evaluator_.reserveScratch(ceilDiv(rows, lanes_).value() * lanes_ * width_);
  }
  Sym at(int64_t table, const Sym& row, const Sym& vector) const {
    return table + row * width_ + evaluator_.across(vector);
  }
  Sym keyEndOf(const Sym& query) const {
    return loop::substitute((*form_.keyEnd)->integer, Shape{at_.query}, Shape{query});
  }
  /// The first key that any of the unit's queries sees, and the one after the last.
  std::pair<Sym, Sym> keysSeenBy(const Sym& firstQuery) {
    const Sym& keys = at_.key.extent();
    const Sym end = form_.keyEnd ? min(keys, keyEndOf(firstQuery + width_ - 1)) : keys;
    if (!form_.seenFrom) return {0, end};
    const bool varies = dependsOn(*form_.seenFrom, at_.query) || dependsOn(*form_.seenTo, at_.query);
    const Values range = evaluator_.repeat(
        varies ? min(width_, at_.query.extent() - firstQuery) : 1,
        {evaluator_.index(keys), builder_.integer(0)}, [&](const Sym& query, const Values& before) {
          const Point point = head_.with(at_.query, firstQuery + query);
          return Values{atMost(before[0], evaluator_.evaluate(*form_.seenFrom, point)),
                        atLeast(before[1], evaluator_.evaluate(*form_.seenTo, point))};
        });
    const int64_t together = form_.format.together;
    return {evaluator_.bind(range[0] / builder_.integer(together), keys + 1) * together,
            evaluator_.bind(atMost(range[1], evaluator_.index(end)), keys + 1)};
  }
  Value splat(double value) { return builder_.real(value, Element::F32, static_cast<int>(lanes_)); }
  bool isInteger() const { return form_.queryStep.has_value(); }
  Value lowest() { return splat(-std::numeric_limits<double>::infinity()); }

  /// Queries past the end repeat the last one.
  void packQueries() {
    const Sym& features = at_.keyFeature.extent();
    evaluator_.repeat(tile_.vectors, [&](const Sym& vector) {
      evaluator_.forEachVector(
          features, 0, ceilDiv(features, lanes_), {}, [&](const Sym& part, Value mask, const Values&) {
            Values rows;
            for (int64_t lane = 0; lane < lanes_; ++lane) {
              const Sym query = min((firstVector_ + vector) * lanes_ + lane, at_.query.extent() - 1);
              const Point point =
                  head_.with(at_.query, query).with(at_.keyFeature, evaluator_.across(part), mask);
              rows.push_back(wordsAt(form_.query, point));
            }
            rows = transposed(builder_, rows);
            for (int64_t lane = 0; lane < lanes_; ++lane)
              evaluator_.storeScratch(at(queries_, part * lanes_ + lane, vector), rows[lane]);
            return Values();
          });
    });
  }

  void clear() {
    evaluator_.repeat(tile_.vectors, [&](const Sym& vector) {
      evaluator_.storeScratch(at(largest_, 0, vector), lowest());
      evaluator_.storeScratch(at(totals_, 0, vector), splat(0));
      evaluator_.repeat(at_.valueFeature.extent(), [&](const Sym& row) {
        evaluator_.storeScratch(at(results_, row, vector), splat(0));
      });
    });
  }

  Values sumsOf(const RegisterTile& products) {
    Values sums = accumulate(evaluator_, products);
    for (Value& sum : sums) sum = builder_.convert(sum, Element::F32);
    return sums;
  }

  void storeTile(int64_t table, const Sym& firstRow, const Values& sums) {
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      evaluator_.storeScratch(at(table, firstRow + i / tile_.vectors, i % tile_.vectors), sums[i]);
    }
  }

  /// So few queries use each key once, and wait for memory.
  void prefetchRows(const loop::Expr& rows, const Sym& firstKey, const Sym& feature, int64_t features) {
    if (!rows.isDirectLoad()) return;
    evaluator_.repeat(tile_.rows, [&](const Sym& row) {
      const Point key = head_.with(at_.key, min(firstKey + row, at_.key.extent() - 1));
      for (int64_t first = 0; first < features; first += kPanelWidth)
        builder_.prefetch(evaluator_.addressOf(rows, key.with(feature, first)), 1);
    });
  }

  /// Keys past the end repeat the last one, and their scores are not used.
  void computeScores(const Sym& first, const Sym& count) {
    evaluator_.repeat(ceilDiv(count, tile_.rows), [&](const Sym& rowTile) {
      const Sym firstRow = rowTile * tile_.rows;
      if (provenLessEqual(at_.query.extent(), lanes_) && form_.format.together == 1) {
        prefetchRows(form_.value, first + firstRow, at_.valueFeature, valueFeatures_);
        prefetchRows(form_.key, first + firstRow + keyBlock_, at_.keyFeature,
                     at_.keyFeature.extent().value());
      }
      const RegisterTile products{
          .shape = tile_,
          .depth = {at_.keyFeature.extent()},
          .left =
              [&](int64_t row, const Shape& step) {
                const Sym key = min(first + firstRow + row, at_.key.extent() - 1);
                return evaluator_.evaluate(form_.key, head_.with(at_.key, key).with(at_.keyFeature, step[0]));
              },
          .right =
              [&](int64_t vector, const Shape& step) {
                return evaluator_.loadScratch(at(queries_, step[0], vector), word_);
              },
          .multiplier = multiplier_};
      storeTile(scores_, firstRow, sumsOf(products));
    });
  }

  /// Multiplies `strips` strips of scratch rows, each `words` long, by the table `right`.
  void multiplyMatrices(int64_t left, int64_t strips, int64_t words, const Sym& steps, int64_t right,
                        const Sym& sums, int64_t vector) {
    multiply(
        evaluator_, *matrix_,
        {.strips = strips,
         .vectors = std::min<int64_t>(tile_.vectors - vector, 2),
         .depth = {steps},
         .left =
             [&](int64_t strip, const Shape& step) {
               return evaluator_.scratchAddress(left + (step[0] + strip * words) * kMatrixSide);
             },
         .leftStride = words,
         .right =
             [&](int64_t column, const Shape& step) {
               return evaluator_.scratchAddress(right + (step[0] * width_ + vector + column) * kMatrixSide);
             },
         .rightStride = width_,
         .sums = sums + vector * kMatrixSide,
         .sumsStride = width_});
  }

  /// The keys are copied, so that the unit finds whole strips and steps whatever the sizes.
  void computeScoresInMatrices(const Sym& first, const Sym& count) {
    constexpr int64_t kRows = 2 * kMatrixSide;
    const Sym& features = at_.keyFeature.extent();
    const int64_t steps = ceilDiv(features, kMatrixSide).value();
    const int64_t keys = evaluator_.reserveScratch(kRows * steps * kMatrixSide);
    evaluator_.repeat(ceilDiv(count, kRows), [&](const Sym& pair) {
      evaluator_.repeat(min(kRows, count - pair * kRows), [&](const Sym& row) {
        const Point key = head_.with(at_.key, first + pair * kRows + row);
        evaluator_.forEachVector(features, 0, steps, {}, [&](const Sym& part, Value mask, const Values&) {
          evaluator_.storeScratch(
              keys + evaluator_.across(row * steps + part),
              wordsAt(form_.key, key.with(at_.keyFeature, evaluator_.across(part), mask)));
          return Values();
        });
      });
      for (int64_t vector = 0; vector < tile_.vectors; vector += 2)
        multiplyMatrices(keys, 2, steps * kMatrixSide, steps, queries_, scores_ + pair * kRows * width_,
                         vector);
    });
  }

  /// Zero outside the point's mask.
  Value wordsAt(const loop::Expr& words, const Point& point) {
    const Value value = builder_.broadcast(evaluator_.evaluate(words, point), static_cast<int>(lanes_));
    return point.mask && matrix_ != nullptr ? select(point.mask, value, constantLike(value, 0)) : value;
  }

  /// Scales a score, and applies the bias and the causal mask.
  Value adjustedScore(const Sym& key, const Sym& row, int64_t vector) {
    const Sym queries = evaluator_.across(firstVector_ + vector);
    const Sym inRange = isLess(queries, at_.query.extent());
    const Value mask =
        inRange == 1 ? Value() : evaluator_.index(queries) < evaluator_.index(at_.query.extent());
    const Point point = head_.with(at_.key, key).with(at_.query, queries, mask);
    Value scale = splat(form_.scale);
    if (isInteger())
      scale =
          scale * evaluator_.evaluate(*form_.queryStep, point) * evaluator_.evaluate(*form_.keyStep, point);
    Value score = evaluator_.loadScratch(at(scores_, row, vector)) * scale;
    if (form_.bias) {
      if (form_.kept)
        score = select(equal(splat(0), evaluator_.evaluate(*form_.kept, point)), splat(0), score);
      score = score + evaluator_.evaluate(*form_.bias, point);
    }
    if (!form_.keyEnd) return score;
    const auto narrow = [&](const Sym& value) {
      return builder_.convert(evaluator_.index(value), Element::I32);
    };
    return select(narrow(key) < narrow(keyEndOf(queries)), score, lowest());
  }

  /// Turns scores into weights relative to the largest score so far. A NaN passes the maximum by, but reaches
  /// the total through its weight.
  void updateSoftmax(const Sym& first, const Sym& count) {
    const TileShape row{1, tile_.vectors};
    const auto loadRow = [&](int64_t table) {
      return forEachAccumulator(
          row, [&](int64_t, int64_t vector) { return evaluator_.loadScratch(at(table, 0, vector)); });
    };
    const Values before = loadRow(largest_);
    // Integer weights are relative to the block's own largest, so that few round to zero.
    const Values start = isInteger() ? Values(tile_.vectors, lowest()) : before;
    const Values tops = evaluator_.repeat(count, start, [&](const Sym& i, const Values& largest) {
      const Values scores = forEachAccumulator(
          row, [&](int64_t, int64_t vector) { return adjustedScore(first + i, i, vector); });
      storeTile(scores_, i, scores);
      return forEachAccumulator(
          row, [&](int64_t, int64_t vector) { return atLeast(largest[vector], scores[vector]); });
    });
    const auto shiftFor = [&](Value top) { return select(equal(top, lowest()), splat(0), top); };
    Values shifts;
    for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
      const Value after = isInteger() ? atLeast(before[vector], tops[vector]) : tops[vector];
      evaluator_.storeScratch(at(largest_, 0, vector), after);
      evaluator_.storeScratch(at(rescales_, 0, vector), expOfNonPositive(before[vector] - shiftFor(after)));
      if (isInteger())
        evaluator_.storeScratch(at(shares_, 0, vector), expOfNonPositive(tops[vector] - shiftFor(after)));
      shifts.push_back(shiftFor(tops[vector]));
    }
    // A last, lone key is paired with a score that gives no weight.
    const int64_t together = form_.format.together;
    if (together > 1) storeTile(scores_, count, Values(tile_.vectors, lowest()));
    const Values ofBlock = evaluator_.repeat(
        ceilDiv(count, together), Values(tile_.vectors, splat(0)), [&](const Sym& i, Values sums) {
          Values words(tile_.vectors);
          evaluator_.overlapping(tile_.vectors, [&](int64_t vector) {
            Values weights;
            for (int64_t k = 0; k < together; ++k) {
              const Value score = evaluator_.loadScratch(at(scores_, i * together + k, vector));
              weights.push_back(expOfNonPositive(score - shifts[vector]));
              sums[vector] = sums[vector] + weights.back();
            }
            words[vector] = together == 1 ? weights[0] : pairOf(weights);
          });
          storeTile(scores_, i, words);
          return sums;
        });
    addToRescaled(totals_, 0, ofBlock);
  }

  /// Rounds two weights to the halves of a word. A NaN may become a number here, but not in the total.
  Value pairOf(const Values& weights) {
    if (isInteger()) {
      const auto level = [&](Value weight) {
        return builder_.bitcast(fma(weight, splat(kWeightLevels), splat(0x1.8p23)), Element::I32);
      };
      return (level(weights[0]) & builder_.integer(0xffff, Element::I32)) |
             apply(Op::Shl, {level(weights[1]), builder_.integer(16, Element::I32)});
    }
    const auto rounded = [&](Value weight) {
      return builder_.bitcast(weight, Element::I32) + builder_.integer(0x8000, Element::I32);
    };
    return apply(Op::ShrUnsigned, {rounded(weights[0]), builder_.integer(16, Element::I32)}) |
           (rounded(weights[1]) & builder_.integer(-0x10000, Element::I32));
  }

  /// Adds the sums of one block of keys to those of the blocks before it.
  void addToRescaled(int64_t table, const Sym& firstRow, const Values& sums) {
    const TileShape shape{std::ssize(sums) / tile_.vectors, tile_.vectors};
    storeTile(table, firstRow, forEachAccumulator(shape, [&](int64_t row, int64_t vector) {
                Value sum = sums[row * shape.vectors + vector];
                if (isInteger()) sum = sum * evaluator_.loadScratch(at(shares_, 0, vector));
                return fma(evaluator_.loadScratch(at(table, firstRow + row, vector)),
                           evaluator_.loadScratch(at(rescales_, 0, vector)), sum);
              }));
  }

  void addValues(const Sym& first, const Sym& count) {
    const auto addRows = [&](const Sym& firstRow, int64_t rows) {
      const RegisterTile products{.shape = {rows, tile_.vectors},
                                  .depth = {ceilDiv(count, form_.format.together)},
                                  .left =
                                      [&](int64_t row, const Shape& step) {
                                        return evaluator_.evaluate(
                                            form_.value,
                                            head_.with(at_.key, first + step[0] * form_.format.together)
                                                .with(at_.valueFeature, firstRow + row));
                                      },
                                  .right =
                                      [&](int64_t vector, const Shape& step) {
                                        return evaluator_.loadScratch(at(scores_, step[0], vector), word_);
                                      },
                                  .multiplier = multiplier_};
      addToRescaled(results_, firstRow, sumsOf(products));
    };
    const int64_t rest = valueFeatures_ % tile_.rows;
    evaluator_.repeat(valueFeatures_ / tile_.rows,
                      [&](const Sym& rowTile) { addRows(rowTile * tile_.rows, tile_.rows); });
    if (rest > 0) addRows(valueFeatures_ - rest, rest);
  }

  /// The values are transposed in scratch memory. They and their weights are zero past the last key.
  void addValuesInMatrices(const Sym& first, const Sym& count) {
    const Sym& features = at_.valueFeature.extent();
    const int64_t strips = ceilDiv(features, kMatrixSide).value();
    const int64_t stride = keyBlock_ / 2;
    const int64_t values = evaluator_.reserveScratch(strips * kMatrixSide * stride);
    const int64_t sums = reserveRows(features.value());
    const Sym words = evaluator_.name(ceilDiv(count, 2), stride + 1);
    const Sym steps = ceilDiv(words, kMatrixSide);
    evaluator_.repeat(steps * kMatrixSide - words, [&](const Sym& row) {
      storeTile(scores_, words + row, Values(tile_.vectors, splat(0)));
    });
    evaluator_.repeat(steps, [&](const Sym& step) {
      evaluator_.forEachVector(features, 0, strips, {}, [&](const Sym& part, Value mask, const Values&) {
        Values rows;
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          const Sym word = step * kMatrixSide + lane;
          const Point key = head_.with(at_.key, first + min(word, words - 1) * 2);
          rows.push_back(wordsAt(form_.value, key.with(at_.valueFeature, evaluator_.across(part), mask)));
        }
        rows = transposed(builder_, rows);
        const Value exists = evaluator_.index(evaluator_.across(step)) < evaluator_.index(words);
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          evaluator_.storeScratch(values + (part * lanes_ + lane) * stride + evaluator_.across(step),
                                  select(exists, rows[lane], constantLike(rows[lane], 0)));
        }
        return Values();
      });
    });
    for (int64_t strip = 0; strip < strips; strip += 2) {
      for (int64_t vector = 0; vector < tile_.vectors; vector += 2) {
        multiplyMatrices(values + (strip * kMatrixSide * stride), std::min<int64_t>(strips - strip, 2),
                         stride, steps, scores_, sums + (strip * kMatrixSide * width_), vector);
      }
    }
    const Values rescales = forEachAccumulator({1, tile_.vectors}, [&](int64_t, int64_t vector) {
      return evaluator_.loadScratch(at(rescales_, 0, vector));
    });
    evaluator_.repeat(features, [&](const Sym& row) {
      storeTile(results_, row, forEachAccumulator({1, tile_.vectors}, [&](int64_t, int64_t vector) {
                  return fma(evaluator_.loadScratch(at(results_, row, vector)), rescales[vector],
                             evaluator_.loadScratch(at(sums, row, vector)));
                }));
    });
  }

  void finish() {
    const Sym& features = at_.valueFeature.extent();
    evaluator_.repeat(tile_.vectors, [&](const Sym& vector) {
      const Sym firstQuery = (firstVector_ + vector) * lanes_;
      const Value total = evaluator_.loadScratch(at(totals_, 0, vector));
      // Otherwise a row without weights is zero times infinity.
      Value scale = splat(isInteger() ? 1.0 / kWeightLevels : 1);
      if (form_.isPartial) {
        evaluator_.storeScratch(at(results_, valueFeatures_, vector),
                                evaluator_.loadScratch(at(largest_, 0, vector)));
        evaluator_.storeScratch(at(results_, valueFeatures_ + 1, vector), total);
      } else {
        scale = form_.safe ? select(equal(total, splat(0)), splat(0), scale / total) : scale / total;
      }
      evaluator_.forEachVector(
          features, 0, ceilDiv(features, lanes_), {}, [&](const Sym& part, Value mask, const Values&) {
            Values rows;
            for (int64_t lane = 0; lane < lanes_; ++lane)
              rows.push_back(evaluator_.loadScratch(at(results_, part * lanes_ + lane, vector)) * scale);
            rows = transposed(builder_, rows);
            for (int64_t lane = 0; lane < lanes_; ++lane)
              evaluator_.storeScratch(square_ + evaluator_.across(lane), rows[lane]);
            evaluator_.repeat(min(lanes_, at_.query.extent() - firstQuery), [&](const Sym& row) {
              Point point = head_.with(at_.query, firstQuery + row)
                                .with(at_.valueFeature, evaluator_.across(part), mask);
              point.reduced = evaluator_.loadScratch(square_ + evaluator_.across(row));
              evaluator_.runStores(nest_.stores, point);
            });
            return Values();
          });
    });
  }

  Evaluator& evaluator_;
  Builder& builder_;
  const loop::Nest& nest_;
  int64_t lanes_;
  const loop::Attention& form_;
  loop::AttentionAxes at_;
  int64_t valueFeatures_;
  WordMultiplier multiplier_;
  Element word_;
  /// Null where vector registers do the products.
  const loop::DotProduct* matrix_;
  int64_t keyBlock_;
  TileShape tile_;
  /// Queries in one unit of work.
  int64_t width_;
  // Positions in scratch memory.
  int64_t queries_;
  int64_t scores_;
  int64_t results_;
  int64_t largest_;
  int64_t totals_;
  int64_t rescales_;
  int64_t shares_;
  int64_t square_;
  // The current unit.
  Point head_;
  Sym firstVector_;
};

}  // namespace

Sym emitAttention(Evaluator& evaluator, const loop::Nest& nest, Value tile) {
  return AttentionEmitter(evaluator, nest).run(tile);
}

}  // namespace ingot::cpu
