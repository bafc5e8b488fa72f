// Reductions and scans.
#include <algorithm>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

using loop::Nest;
using loop::Reduce;

/// An f32 sum of more terms than this in one lane is kept in f64, so that its error stays near PyTorch's.
constexpr int64_t kLongestF32Chain = 256;
/// Independent accumulators hide the latency of combining.
constexpr int64_t kChains = 4;

Value acrossLanes(Value vector, const std::function<Value(Value, Value)>& combine) {
  Builder& builder = *vector.builder;
  for (int distance = vector.lanes / 2; distance > 0; distance /= 2) {
    std::vector<int64_t> partners(vector.lanes);
    for (int lane = 0; lane < vector.lanes; ++lane) partners[lane] = lane ^ distance;
    vector = combine(vector, builder.shuffle(vector, vector, partners));
  }
  return builder.extract(vector, builder.integer(0));
}

class Accumulation {
 public:
  /// `Form` is Reduce or Scan.
  template <typename Form>
  Accumulation(Evaluator& evaluator, const Form& form, bool widens)
      : evaluator_(evaluator),
        combiner_(form.combiner),
        element_(form.element),
        given_(form.element->dtype),
        kept_(widens && given_ == DType::F32 ? DType::F64 : given_) {}

  Value start(int lanes) {
    return evaluator_.builder().broadcast(evaluator_.evaluate(loop::identityOf(combiner_, kept_), {}), lanes);
  }
  Value element(const Point& point) { return convert(evaluator_.evaluate(element_, point), given_, kept_); }
  Value combine(Value a, Value b) {
    return evaluator_.arithmetic().compute(loop::combiningOp(combiner_), kept_, {a, b});
  }
  Value result(Value total) { return convert(total, kept_, given_); }

  Value combineLanes(Value vector) {
    return acrossLanes(vector, [&](Value a, Value b) { return combine(a, b); });
  }

 private:
  Value convert(Value value, DType from, DType to) {
    return from == to ? value : evaluator_.arithmetic().cast(value, from, to);
  }

  Evaluator& evaluator_;
  Combiner combiner_;
  loop::Expr element_;
  DType given_;
  DType kept_;
};

bool isLongSum(const Nest& nest, int64_t chains) {
  return nest.as<Reduce>().combiner == Combiner::Sum &&
         bounds(loop::countOf(nest.serialAxes)).max > kLongestF32Chain * chains;
}

int lanesAt(const Evaluator& evaluator, const Point& point) {
  const bool across =
      std::ranges::any_of(point.values, [&](const Sym& value) { return dependsOn(value, evaluator.lane()); });
  return across ? evaluator.lanes() : 1;
}

Value reduceAlongVectors(Evaluator& evaluator, const Nest& nest, const Point& point) {
  const Sym& axis = nest.serialAxes.back();
  const int lanes = evaluator.lanes();
  const int64_t chains = loop::estimate(axis.extent()) >= 2 * kChains * lanes ? kChains : 1;
  Accumulation accumulation(evaluator, nest.as<Reduce>(), isLongSum(nest, chains * lanes));
  const Sym groups = chains == 1 ? 0 : floorDiv(axis.extent(), chains * lanes);
  const auto outer = std::span(nest.serialAxes).first(nest.serialAxes.size() - 1);
  const Values totals = evaluator.sweep(
      outer, point, Values(chains, accumulation.start(lanes)), [&](const Point& row, const Values& before) {
        const auto add = [&](Value total, const Sym& vector, Value mask) {
          const Value next = accumulation.combine(
              total, accumulation.element(row.with(axis, evaluator.across(vector), mask)));
          return mask ? select(mask, next, total) : next;
        };
        const Values grouped = evaluator.repeat(groups, before, [&](const Sym& group, Values sums) {
          for (int64_t chain = 0; chain < chains; ++chain)
            sums[chain] = add(sums[chain], group * chains + chain, {});
          return sums;
        });
        const Sym left = floorDiv(axis.extent(), lanes) + 1 - groups * chains;
        return evaluator.forEachVector(axis.extent(), groups * chains, left, grouped,
                                       [&](const Sym& vector, Value mask, Values sums) {
                                         sums[0] = add(sums[0], vector, mask);
                                         return sums;
                                       });
      });
  Value total = totals[0];
  for (const Value& other : std::span(totals).subspan(1)) total = accumulation.combine(total, other);
  return accumulation.result(accumulation.combineLanes(total));
}

Value reduceEachLane(Evaluator& evaluator, const Nest& nest, const Point& point) {
  Accumulation accumulation(evaluator, nest.as<Reduce>(), isLongSum(nest, 1));
  const auto add = [&](const Point& inner, const Values& total) {
    return Values{accumulation.combine(total[0], accumulation.element(inner))};
  };
  return accumulation.result(
      evaluator.sweep(nest.serialAxes, point, {accumulation.start(lanesAt(evaluator, point))}, add)[0]);
}

/// Whether `value` comes before `best` in the search for an extreme, in which NaN beats every number.
Value beats(Evaluator& evaluator, const Reduce& form, Value value, Value best) {
  const DType dtype = form.element->dtype;
  const Values ordered = form.combiner == Combiner::ArgMax ? Values{best, value} : Values{value, best};
  const Value better = evaluator.arithmetic().compute(ScalarOp::Lt, dtype, ordered);
  return isFloat(dtype) ? better | (isNaN(value) & ~isNaN(best)) : better;
}

/// Each lane finds its own first extreme, and then the first of the best of those wins.
Value findExtremeAlongVectors(Evaluator& evaluator, const Nest& nest, const Point& point) {
  const auto& form = nest.as<Reduce>();
  Builder& builder = evaluator.builder();
  Accumulation accumulation(evaluator, form, false);
  const Sym& axis = nest.serialAxes[0];
  const Element counter = bounds(axis.extent()).max <= INT32_MAX ? Element::I32 : Element::I64;
  const Values start = {accumulation.start(evaluator.lanes()),
                        builder.integer(0, counter, evaluator.lanes())};
  const Values found = evaluator.forEachVector(
      axis.extent(), 0, floorDiv(axis.extent(), evaluator.lanes()) + 1, start,
      [&](const Sym& vector, Value mask, const Values& best) {
        const Value value = builder.broadcast(
            accumulation.element(point.with(axis, evaluator.across(vector), mask)), evaluator.lanes());
        const Value better =
            mask ? mask & beats(evaluator, form, value, best[0]) : beats(evaluator, form, value, best[0]);
        return Values{
            select(better, value, best[0]),
            select(better, builder.convert(evaluator.index(vector * evaluator.lanes()), counter), best[1])};
      });
  const Value places = select(beats(evaluator, form, accumulation.combineLanes(found[0]), found[0]),
                              builder.integer(counter == Element::I32 ? INT32_MAX : INT64_MAX, counter),
                              found[1] + builder.steps(1, counter, evaluator.lanes()));
  return builder.convert(acrossLanes(places, atMost), Element::I64);
}

Value findExtreme(Evaluator& evaluator, const Nest& nest, const Point& point) {
  Accumulation accumulation(evaluator, nest.as<Reduce>(), false);
  const int lanes = lanesAt(evaluator, point);
  const Sym position = loop::flatten(nest.serialAxes, loop::extentsOf(nest.serialAxes));
  const Values start = {accumulation.start(lanes), evaluator.builder().integer(0, Element::I64, lanes)};
  return evaluator.sweep(nest.serialAxes, point, start, [&](const Point& inner, const Values& best) {
    const Value value = accumulation.element(inner);
    const Value better = beats(evaluator, nest.as<Reduce>(), value, best[0]);
    const Value here = evaluator.index(loop::substitute(position, inner.axes, inner.values));
    return Values{select(better, value, best[0]), select(better, here, best[1])};
  })[1];
}

}  // namespace

void emitReduction(Evaluator& evaluator, const Nest& nest, Point point, bool alongSerial) {
  if (nest.as<Reduce>().findsPosition()) {
    point.reduced = (alongSerial ? findExtremeAlongVectors : findExtreme)(evaluator, nest, point);
  } else {
    point.reduced =
        alongSerial ? reduceAlongVectors(evaluator, nest, point) : reduceEachLane(evaluator, nest, point);
  }
  evaluator.runStores(nest.stores, point);
}

void emitColumnReductions(Evaluator& evaluator, const Nest& nest, const Point& outer, const Shape& columns) {
  Accumulation accumulation(evaluator, nest.as<Reduce>(), isLongSum(nest, 1));
  const Values totals =
      evaluator.sweep(nest.serialAxes, outer, Values(columns.size(), accumulation.start(evaluator.lanes())),
                      [&](const Point& row, Values sums) {
                        for (size_t i = 0; i < columns.size(); ++i)
                          sums[i] = accumulation.combine(
                              sums[i], accumulation.element(row.with(nest.axes.back(), columns[i])));
                        return sums;
                      });
  for (size_t i = 0; i < columns.size(); ++i) {
    Point point = outer.with(nest.axes.back(), columns[i]);
    point.reduced = accumulation.result(totals[i]);
    evaluator.runStores(nest.stores, point);
  }
}

void emitScan(Evaluator& evaluator, const Nest& nest, const Point& point) {
  const auto& scan = nest.as<loop::Scan>();
  // PyTorch keeps running sums and products in f64.
  Accumulation accumulation(evaluator, scan,
                            scan.combiner == Combiner::Sum || scan.combiner == Combiner::Prod);
  evaluator.sweep(nest.serialAxes, point, {accumulation.start(lanesAt(evaluator, point))},
                  [&](Point inner, const Values& before) {
                    const Value total = accumulation.combine(before[0], accumulation.element(inner));
                    inner.reduced = accumulation.result(total);
                    evaluator.runStores(nest.stores, inner);
                    return Values{total};
                  });
}

}  // namespace ingot::cpu
