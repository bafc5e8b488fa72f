// Heapsort of one row's positions, in the output itself. Ties go by position, which makes it stable.
#include <bit>

#include "compiler/backends/cpu/emitters.h"

namespace ingot::cpu {
namespace {

class RowSorter {
 public:
  RowSorter(Evaluator& evaluator, const loop::Nest& nest, const Point& point)
      : evaluator_(evaluator),
        builder_(evaluator.builder()),
        nest_(nest),
        point_(point),
        length_(nest.serialAxes[0].extent()) {}

  void run() {
    evaluator_.repeat(length_,
                      [&](const Sym& place) { put(evaluator_.index(place), evaluator_.index(place)); });
    // One loop both builds the heap and takes it apart, so that sinking is emitted once.
    const Sym parents = floorDiv(length_, 2);
    evaluator_.repeat(parents + length_ - 1, [&](const Sym& step) {
      const Value start = evaluator_.index(max(parents - 1 - step, 0));
      const Value end = evaluator_.index(min(length_, parents + length_ - 1 - step));
      evaluator_.when(isLessEqual(parents, step), [&] {
        const Value top = get(start);
        put(start, get(end));
        put(end, top);
      });
      sink(start, end);
    });
  }

 private:
  Point at(Value index) { return point_.with(nest_.serialAxes[0], evaluator_.bind(index, length_)); }
  Value address(Value place) { return evaluator_.addressOf(nest_.stores[0].target, at(place)); }
  Value get(Value place) { return builder_.load(address(place), Element::I64, 1); }
  void put(Value place, Value position) { builder_.store(address(place), position); }

  Value less(Value a, Value b) {
    const DType dtype = nest_.as<loop::Sort>().key->dtype;
    const Value plain = evaluator_.arithmetic().compute(ScalarOp::Lt, dtype, {a, b});
    return isFloat(dtype) ? plain | (isNaN(b) & ~isNaN(a)) : plain;
  }

  Value precedes(Value first, Value second) {
    Value a = evaluator_.evaluate(nest_.as<loop::Sort>().key, at(first));
    Value b = evaluator_.evaluate(nest_.as<loop::Sort>().key, at(second));
    if (nest_.as<loop::Sort>().descending) std::swap(a, b);
    return less(a, b) | (~less(b, a) & (first < second));
  }

  void sink(Value start, Value end) {
    const Value item = get(start);
    const Value one = builder_.integer(1);
    const Value levels = builder_.integer(std::bit_width(static_cast<uint64_t>(bounds(length_).max)));
    // Carries the hole, and its first child or `end` once the item has found its level.
    const Values last = builder_.loop(levels, {start, start + start + one}, [&](Value, const Values& state) {
      return builder_.when(state[1] < end, state, [&] {
        const Value right = atMost(state[1] + one, end - one);
        const Value child = select(precedes(get(state[1]), get(right)), right, state[1]);
        const Value larger = get(child);
        return builder_.when(precedes(item, larger), {state[0], end}, [&] {
          put(state[0], larger);
          return Values{child, child + child + one};
        });
      });
    });
    put(last[0], item);
  }

  Evaluator& evaluator_;
  Builder& builder_;
  const loop::Nest& nest_;
  const Point& point_;
  Sym length_;
};

}  // namespace

void emitSort(Evaluator& evaluator, const loop::Nest& nest, const Point& point) {
  RowSorter(evaluator, nest, point).run();
}

}  // namespace ingot::cpu
