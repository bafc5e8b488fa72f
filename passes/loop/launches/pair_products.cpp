#include <algorithm>
#include <map>

#include "ir/loop/work.h"
#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Fewer would leave most of a tile idle.
constexpr int64_t kFewestColumns = 8;

/// The nest without its axis at `position`, whose two points each get their own stores.
Nest unrolled(const Nest& nest, size_t position) {
  Nest result = nest;
  result.stores.clear();
  result.axes.erase(result.axes.begin() + static_cast<ptrdiff_t>(position));
  for (const int value : {0, 1}) {
    Nest point = nest;
    point.substitute(Shape{nest.axes[position]}, Shape{value});
    result.stores.insert(result.stores.end(), point.stores.begin(), point.stores.end());
  }
  return result;
}

/// A form of `reader` that loads two elements at each point, and so each of the `elements` once.
std::optional<Nest> readingPairs(const Nest& reader, BufferId buffer, const Sym& elements) {
  const auto readsPairs = [&](const Nest& nest) {
    const std::vector<Expr> loads = ofBuffer(nest.reads(), buffer);
    return loads.size() == 2 && std::ranges::all_of(loads, &Expr::isDirectLoad) &&
           2 * countOf(nest.axes) == elements && !nest.axes.empty() &&
           estimate(nest.axes.back().extent()) >= kFewestColumns;
  };
  if (readsPairs(reader)) return reader;
  for (size_t position = 0; position < reader.axes.size(); ++position) {
    if (reader.axes[position].extent() != 2) continue;
    if (Nest nest = unrolled(reader, position); readsPairs(nest)) return nest;
  }
  return std::nullopt;
}

class Pairer {
 public:
  explicit Pairer(Program& program) : program_(program), uses_(program) {}

  void run() {
    std::vector<std::pair<size_t, size_t>> pairs;
    for (size_t position = 0; position < program_.nests.size(); ++position) {
      if (const auto reader = soleReader(position)) pairs.emplace_back(position, *reader);
    }
    for (const auto& [producer, reader] : pairs) pair(producer, reader);
    std::vector<Nest> nests = std::exchange(program_.nests, {});
    for (size_t position = 0; position < nests.size(); ++position) {
      if (firstHalves_.contains(position)) program_.nests.push_back(std::move(firstHalves_.at(position)));
      if (!nests[position].stores.empty()) program_.nests.push_back(std::move(nests[position]));
    }
  }

 private:
  /// The one nest that reads a short product, if the product can wait for it.
  std::optional<size_t> soleReader(size_t position) const {
    const Nest& nest = program_.nests[position];
    if (!nest.is<Contraction>() || nest.serialAxes.size() != 1 || nest.stores.size() != 1 ||
        nest.as<Contraction>().condition || !isShortProduct(nest) || !checksOf(nest).empty())
      return std::nullopt;
    const Expr& target = nest.stores[0].target;
    Shape indices = target->indices;
    Shape axes = nest.axes;
    std::erase(indices, 0);
    std::erase_if(axes, [](const Sym& axis) { return axis.extent() == 1; });
    if (indices != axes || !uses_.isInternal(target->buffer) || uses_.writers(target->buffer).size() != 1 ||
        uses_.readers(target->buffer).size() != 1)
      return std::nullopt;
    const size_t reader = *uses_.readers(target->buffer).begin();
    const auto changes = [&](const Expr& load) {
      return uses_.isWrittenBetween(load->buffer, position, reader + 1);
    };
    return std::ranges::any_of(nest.reads(), changes) ? std::nullopt : std::optional(reader);
  }

  void pair(size_t position, size_t reader) {
    const Nest& producer = program_.nests[position];
    const Expr whole = producer.stores[0].target;
    if (!program_.nests[reader].is<Pointwise>()) return;
    auto consumer = readingPairs(program_.nests[reader], whole->buffer, countOf(producer.axes));
    if (!consumer) return;
    const std::vector<Expr> loads = ofBuffer(consumer->reads(), whole->buffer);
    std::vector<Nest> halves(2, producer);
    for (size_t i = 0; i < 2; ++i) {
      halves[i].substitute(whole->indices, loads[i]->indices);
      halves[i].axes = consumer->axes;
    }
    const Expr& left = halves[0].as<Contraction>().left.value;
    if (left != halves[1].as<Contraction>().left.value || dependsOn(left, consumer->axes.back())) return;

    const Expr held = program_.load(
        program_.add(
            {.name = producer.from.label, .dtype = whole->dtype, .sizes = extentsOf(consumer->axes)}),
        consumer->axes);
    halves[0].stores[0].target = held;
    consumer->transform([&](const Expr& node) {
      return node == loads[0] ? held : node == loads[1] ? halves[1].stores[0].value : node;
    });
    halves[1].stores = consumer->stores;
    halves[1].isPrechecked = consumer->isPrechecked;
    halves[1].from.inherit(consumer->from);
    firstHalves_.emplace(reader, std::move(halves[0]));
    program_.nests[reader] = std::move(halves[1]);
    program_.nests[position] = {};
  }

  Program& program_;
  /// Of the program as it was given.
  const Uses uses_;
  /// Each goes before the nest at its position.
  std::map<size_t, Nest> firstHalves_;
};

}  // namespace

void pairProducts(Program& program) { Pairer(program).run(); }

}  // namespace ingot::loop
