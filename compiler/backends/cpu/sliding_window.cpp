#include "compiler/backends/cpu/sliding_window.h"

namespace ingot::cpu {
namespace {

using loop::Nest;

constexpr size_t kFewestLoads = 6;
constexpr size_t kMostLoads = 160;
constexpr size_t kMostStores = 3;
/// Smaller windows gain more from walking memory in order.
constexpr size_t kSlidingLoads = 30;

/// Each point of the result does `count` consecutive points of axis number `position`.
Nest joined(const Nest& nest, size_t position, int64_t count) {
  const Sym& axis = nest.axes[position];
  Nest result = nest;
  result.axes[position] = Sym::index(axis.asAtom()->name, floorDiv(axis.extent(), count));
  result.stores.clear();
  for (int64_t member = 0; member < count; ++member) {
    Nest copy = nest;
    copy.substitute(Shape{axis}, Shape{result.axes[position] * count + member});
    result.stores.insert(result.stores.end(), copy.stores.begin(), copy.stores.end());
  }
  return result;
}

}  // namespace

Nest slidingForm(const Nest& nest) {
  const size_t loads = nest.reads().size();
  if (!nest.is<loop::Pointwise>() || nest.axes.size() < 2 || loads < kFewestLoads ||
      nest.stores.size() > kMostStores)
    return nest;
  const size_t row = nest.axes.size() - 2;
  const auto sharesLoads = [&](const Nest& group, size_t count) {
    const size_t shared = group.reads().size();
    return shared <= kMostLoads && 4 * shared <= 3 * count * loads;
  };
  Nest result = nest;
  // A small window's weights stay in registers beside four sums. A large one's are loaded for each group.
  for (const int64_t count : loads >= kSlidingLoads ? std::vector{8, 7, 4, 3, 2} : std::vector{4, 7, 3, 2}) {
    if (!exactDiv(nest.axes[row].extent(), count)) continue;
    Nest group = joined(nest, row, count);
    if (!sharesLoads(group, count)) continue;
    result = std::move(group);
    break;
  }
  if (nest.axes.size() < 3 || loads < kSlidingLoads || !sharesLoads(joined(nest, row, 2), 2)) return result;
  // Serial axes run inside the loop over vectors.
  result.form = loop::Update{};
  result.serialAxes = {result.axes[row]};
  result.axes.erase(result.axes.begin() + static_cast<int64_t>(row));
  Sym& line = result.axes[row - 1];
  for (const int64_t height : {8, 7, 4}) {
    if (!exactDiv(line.extent(), height)) continue;
    const Sym strip = Sym::index(line.asAtom()->name, floorDiv(line.extent(), height));
    const Sym inStrip = Sym::index("line", height);
    result.substitute(Shape{line}, Shape{strip * height + inStrip});
    result.serialAxes.insert(result.serialAxes.begin(), inStrip);
    line = strip;
    break;
  }
  return result;
}

}  // namespace ingot::cpu
