#include <algorithm>

#include "passes/loop/analysis/index_growth.h"
#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Bounds the size of one nest, and with it the depth of recursion and the time to compile it.
constexpr int64_t kLargestCost = 400;
/// Computing this much again is no dearer than storing it and loading it back.
constexpr int64_t kRepeatableCost = 3;

class Inliner {
 public:
  explicit Inliner(Program& program) : program_(program), uses_(program) {}

  void run() {
    // Readers first, so that a value used twice within one formula is seen to have one reader.
    for (size_t position = program_.nests.size(); position-- > 0;) {
      const Nest producer = program_.nests[position];
      if (!fillsBufferPointwise(producer) || !pays(producer)) continue;
      const std::set<size_t> readers = uses_.readers(producer.stores[0].target->buffer);
      for (const size_t reader : readers) uses_.replace(reader, inlined(producer, program_.nests[reader]));
      uses_.remove(position);
    }
    uses_.finish();
  }

 private:
  bool fillsBufferPointwise(const Nest& nest) const {
    if (!nest.is<Pointwise>() || nest.stores.size() != 1) return false;
    const Expr& target = nest.stores[0].target;
    const Buffer& buffer = program_.buffers[target->buffer];
    if (!uses_.isInternal(target->buffer) || buffer.strides || uses_.writers(target->buffer).size() != 1)
      return false;
    Shape indices = target->indices;
    std::erase(indices, 0);
    return indices == nest.axes;
  }

  /// How often `reader` loads from `buffer`, or nothing if it cannot take `value` in its place.
  static std::optional<int64_t> evaluations(const Nest& reader, BufferId buffer, const Expr& value) {
    if (reader.is<Contraction, Attention, Sort>() && !value.isDirectLoad()) return std::nullopt;
    int64_t count = 0;
    for (const Expr& load : reader.reads()) {
      if (load->buffer != buffer) continue;
      if (!load.isDirectLoad() || !composesWith(value, load->indices)) return std::nullopt;
      ++count;
    }
    if (!value.isDirectLoad() && costOf(reader.expressions()) + count * costOf({&value, 1}) > kLargestCost)
      return std::nullopt;
    return count * estimatePoints(reader.axes) * estimatePoints(reader.serialAxes);
  }

  bool pays(const Nest& producer) const {
    const auto& [target, value, marks] = producer.stores[0];
    int64_t total = 0;
    for (const size_t reader : uses_.readers(target->buffer)) {
      const auto count = evaluations(program_.nests[reader], target->buffer, value);
      if (!count) return false;
      total += *count;
    }
    const int64_t points = estimatePoints(producer.axes);
    return value.isDirectLoad() || total <= points || (total <= 3 * points && isRepeatable(producer));
  }

  /// Whether the value is cheap, streams at most one buffer, and would not rather become an epilogue.
  bool isRepeatable(const Nest& producer) const {
    if (costOf({&producer.stores[0].value, 1}) > kRepeatableCost) return false;
    int streamed = 0;
    for (const Expr& load : producer.reads()) {
      if (!std::ranges::all_of(producer.axes, [&](const Sym& axis) { return dependsOn(load, axis); }))
        continue;
      const auto& writers = uses_.writers(load->buffer);
      if (!writers.empty() && !program_.nests[*writers.begin()].is<Pointwise>()) return false;
      ++streamed;
    }
    return streamed <= 1;
  }

  static Nest inlined(const Nest& producer, Nest reader) {
    const Store& store = producer.stores[0];
    reader.transform([&](const Expr& node) {
      const bool matches = node.isLoad() && node->buffer == store.target->buffer;
      return matches ? substitute(store.value, store.target->indices, node->indices) : node;
    });
    reader.from.inherit(producer.from);
    return reader;
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void inlineProducers(Program& program) { Inliner(program).run(); }

}  // namespace ingot::loop
