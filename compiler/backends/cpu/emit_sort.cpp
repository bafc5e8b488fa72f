// A row is sorted by the runtime (runtime/sort.h).
#include "compiler/backends/cpu/emitters.h"
#include "runtime/kernel_abi.h"

namespace ingot::cpu {

void emitSort(Evaluator& evaluator, const loop::Nest& nest, const Point& point) {
  static_assert(loop::Sort::kRoom == abi::kSortRoom);
  const auto& sort = nest.as<loop::Sort>();
  const Point start = point.with(nest.serialAxes[0], 0);
  Builder& builder = evaluator.builder();
  builder.call(evaluator.arithmetic().helper(offsetof(abi::Helpers, sort)), std::nullopt,
               {evaluator.addressOf(sort.key, start), builder.integer(byteSize(sort.key->dtype)),
                evaluator.index(nest.serialAxes[0].extent()), evaluator.evaluate(sort.first, start),
                evaluator.evaluate(sort.count, start), evaluator.addressOf(nest.stores[0].target, start)});
}

}  // namespace ingot::cpu
