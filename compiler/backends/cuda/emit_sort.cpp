// Long rows: a block sorts each run, and then a thread for each element finds its rank among several runs.
#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {

void declareSortAccess(Writer& writer, const loop::Nest& nest, const Point& row) {
  const Point point = row.with(nest.serialAxes[0], Sym::index("place", nest.serialAxes[0].extent()));
  writer.block(
      "const auto key = [&](i64 place)",
      [&] { writer.line("return {};", Evaluator(writer, point).evaluate(nest.as<loop::Sort>().key)[0]); },
      ";");
  writer.block(
      "const auto slot = [&](i64 place)",
      [&] { writer.line("return {};", Evaluator(writer, point).addressOf(nest.stores[0].target)); }, ";");
}

Launch emitSortPass(const Site& site, const loop::Nest& nest, const SortPass& pass) {
  Writer& writer = site.writer;
  const auto& form = nest.as<loop::Sort>();
  const Sym& length = nest.serialAxes[0].extent();
  const Sym kept = min(form.first->integer + form.count->integer, length);
  const bool merges = pass.run != 0;
  const int64_t run = merges ? pass.run : pass.merged;
  const int64_t threads = merges ? kBlockThreads : run / 2;
  Shape grid = loop::extentsOf(nest.axes);
  grid.push_back(ceilDiv(length, run));
  if (merges) grid.push_back(min(kept, run));
  const Sym count = product(grid);
  if (count == 0) return {0, threads};
  const Sym item =
      writer.define("item", merges ? fmt::format("i64(block) * {} + threadIdx.x", threads) : "block", count);
  writer.when(merges ? writer.inRange(item, threads) : "", [&] {
    const Shape place = writer.split(item, loop::makeAxes("g", grid));
    declareSortAccess(writer, nest,
                      Point().with(nest.axes, {place.begin(), place.begin() + std::ssize(nest.axes)}));
    const std::string start = writer.index(place[nest.axes.size()] * run);
    const std::string sizes = fmt::format("{}, {}", writer.index(length), writer.index(kept));
    const auto stretch = [&](int which) { return "slot(0) + " + writer.index(length * which); };
    if (merges) {
      writer.line("mergeRuns({}, {}, {}, {}, {}, key, {}, {});", start, writer.index(place.back()), run,
                  writer.index(pass.merged == 0 ? length : pass.merged), sizes, stretch(pass.from),
                  stretch(pass.to));
    } else {
      writer.line("sortRun<{}, {}>({}, {}, key, {});", threads, run, start, sizes, stretch(pass.to));
    }
  });
  return {merges ? ceilDiv(count, threads) : count, threads};
}

}  // namespace ingot::cuda
