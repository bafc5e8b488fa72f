#include <algorithm>
#include <map>

#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/invert_access.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

constexpr int64_t kLargestCost = 700;

using Produced = std::map<BufferId, std::vector<Store>>;

bool anyBetween(const std::set<size_t>& positions, size_t first, size_t last) {
  const auto next = positions.upper_bound(first);
  return next != positions.end() && *next < last;
}

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {}

  void run() {
    for (size_t position = 0; position < program_.nests.size(); ++position) {
      if (!program_.nests[position].is<Pointwise>()) continue;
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

  bool canRunAt(size_t consumer, size_t producer) const {
    return std::ranges::none_of(loadsOf(program_.nests[consumer].expressions()), [&](const Expr& access) {
      return anyBetween(uses_.writers(access->buffer), producer, consumer);
    });
  }

  bool canWait(size_t producer, size_t consumer) const {
    return std::ranges::none_of(program_.nests[producer].stores, [&](const Store& store) {
      const BufferId buffer = store.target->buffer;
      return anyBetween(uses_.readers(buffer), producer, consumer) ||
             anyBetween(uses_.writers(buffer), producer, consumer);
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
      if (!load.isDirectLoad() || uses_.writers(load->buffer).size() != 1 || stores.size() != copies)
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
