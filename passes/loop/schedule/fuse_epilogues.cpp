#include <algorithm>
#include <cmath>
#include <map>

#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/invert_access.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

constexpr int64_t kLargestCost = 700;
/// Of a part that is concatenated again and again, as in a DenseNet.
constexpr size_t kMostCopies = 4;

using Produced = std::map<BufferId, std::vector<Store>>;

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {}

  void run() {
    for (size_t position = 0; position < program_.nests.size(); ++position) {
      if (!program_.nests[position].is<Pointwise>()) continue;
      if (tryFuseIntoEach(position)) continue;
      // The latest producer is the likeliest to find the other inputs ready.
      std::set<size_t, std::greater<>> producers;
      for (const Expr& load : program_.nests[position].reads()) {
        if (uses_.writers(load->buffer).size() == 1) producers.insert(*uses_.writers(load->buffer).begin());
      }
      for (const size_t producer : producers) {
        if (tryFuse(producer, position)) break;
      }
    }
    uses_.finish();
  }

 private:
  bool tryFuse(size_t producer, size_t consumer) {
    const bool early = canRunAt(consumer, producer);
    if (!early && !canWait(producer, consumer)) return false;
    auto nest = fused(program_.nests[producer], program_.nests[consumer]);
    if (!nest) return false;
    uses_.remove(early ? consumer : producer);
    uses_.replace(early ? producer : consumer, std::move(*nest));
    return true;
  }

  /// The conversion of a padded or concatenated buffer for a dot product, or its copy into a larger such
  /// buffer, moves into each nest that writes a part.
  bool tryFuseIntoEach(size_t position) {
    const Nest consumer = program_.nests[position];
    const Buffer& converted = program_.buffers[consumer.stores[0].target->buffer];
    std::vector<Expr> reads = consumer.reads();
    std::erase_if(
        reads, [&](const Expr& load) { return program_.buffers[load->buffer].role == Buffer::Role::Weight; });
    const bool converts = converted.role == Buffer::Role::Temporary && converted.strides &&
                          byteSize(converted.dtype) <= 2 &&
                          uses_.writers(consumer.stores[0].target->buffer).size() == 1;
    const bool copies = converted.isInternal() && converted.hasDisjointParts && consumer.stores.size() == 1 &&
                        consumer.stores[0].value.isDirectLoad();
    if ((!converts && !copies) || reads.size() != 1 || !reads[0].isDirectLoad() ||
        !checksOf(consumer).empty())
      return false;
    const BufferId whole = reads[0]->buffer;
    std::map<size_t, Nest> writers;
    for (const size_t writer : uses_.writers(whole)) {
      Nest nest = program_.nests[writer];
      if (writer > position || !nest.is<Pointwise, Reduce, Contraction, Attention>() ||
          (!converts && nest.stores.size() >= kMostCopies))
        return false;
      for (const Store& store : program_.nests[writer].stores) {
        if (store.target->buffer != whole) continue;
        const auto point =
            invertAccess(reads[0], consumer.axes, program_.buffers[whole], store.target->indices);
        // A part may be stored over later, and a mark could not be taken back.
        if (!point || !store.target.isDirectLoad() || !program_.buffers[whole].hasDisjointParts) return false;
        Nest part = consumer;
        part.substitute(consumer.axes, *point);
        part.transform(
            [&](const Expr& node) { return node.isLoad() && node->buffer == whole ? store.value : node; });
        std::ranges::copy_if(part.stores, std::back_inserter(nest.stores), [](const Store& added) {
          return !added.marksNonFinite || added.value->kind != Expr::Kind::Real ||
                 !std::isfinite(added.value->real);
        });
      }
      nest.from.inherit(consumer.from);
      writers.emplace(writer, std::move(nest));
    }
    if (writers.size() < 2) return false;
    for (auto& [writer, nest] : writers) uses_.replace(writer, std::move(nest));
    uses_.remove(position);
    return true;
  }

  bool canRunAt(size_t consumer, size_t producer) const {
    return std::ranges::none_of(loadsOf(program_.nests[consumer].expressions()), [&](const Expr& access) {
      return uses_.isWrittenBetween(access->buffer, producer, consumer);
    });
  }

  bool canWait(size_t producer, size_t consumer) const {
    return std::ranges::none_of(program_.nests[producer].stores, [&](const Store& store) {
      const BufferId buffer = store.target->buffer;
      const auto reader = uses_.readers(buffer).upper_bound(producer);
      return (reader != uses_.readers(buffer).end() && *reader < consumer) ||
             uses_.isWrittenBetween(buffer, producer, consumer);
    });
  }

  std::optional<Nest> fused(const Nest& producer, const Nest& consumer) const {
    if (!producer.is<Pointwise, Reduce, Contraction, Attention>()) return std::nullopt;
    Produced produced;
    for (const Store& store : producer.stores) produced[store.target->buffer].push_back(store);
    const auto isProduced = [&](const Expr& access) { return produced.contains(access->buffer); };
    if (std::ranges::any_of(consumer.stores, isProduced, &Store::target)) return std::nullopt;

    // A producer that stores several elements at each point needs a copy of the consumer for each. Some may
    // be values that are stored over, and those must not fail a check.
    const std::vector<Expr> reads = consumer.reads();
    const size_t copies = produced.at((*std::ranges::find_if(reads, isProduced))->buffer).size();
    const int64_t cost =
        costOf(producer.expressions()) + static_cast<int64_t>(copies) * costOf(consumer.expressions());
    if (cost > kLargestCost || (copies > 1 && !checksOf(consumer).empty())) return std::nullopt;
    Nest nest = producer;
    nest.from.inherit(consumer.from);
    for (size_t copy = 0; copy < copies; ++copy) {
      const auto stores = atStoredElement(consumer, produced, copy, copies);
      if (!stores) return std::nullopt;
      nest.stores.insert(nest.stores.end(), stores->begin(), stores->end());
    }
    return nest;
  }

  /// The consumer's stores for the element that the producer's store number `copy` computes.
  std::optional<std::vector<Store>> atStoredElement(Nest consumer, const Produced& produced, size_t copy,
                                                    size_t copies) const {
    std::optional<Shape> values;
    for (const Expr& load : consumer.reads()) {
      if (!produced.contains(load->buffer)) continue;
      const std::vector<Store>& stores = produced.at(load->buffer);
      if (!load.isDirectLoad() || uses_.writers(load->buffer).size() != 1 || stores.size() != copies ||
          !stores[copy].target.isDirectLoad() || stores[copy].marksNonFinite ||
          stores[copy].target->dtype != load->dtype)
        return std::nullopt;
      const auto found =
          invertAccess(load, consumer.axes, program_.buffers[load->buffer], stores[copy].target->indices);
      if (!found || (values && values != found)) return std::nullopt;
      values = found;
    }
    consumer.substitute(consumer.axes, *values);
    consumer.transform([&](const Expr& node) {
      return node.isLoad() && produced.contains(node->buffer) ? produced.at(node->buffer)[copy].value : node;
    });
    return consumer.stores;
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void fuseEpilogues(Program& program) { Fuser(program).run(); }

}  // namespace ingot::loop
