#include <algorithm>
#include <map>

#include "passes/loop/analysis/access_order.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Orders `axes` by falling step in whichever access moves with most of them. The others go outermost, or
/// with `othersStay` keep their places.
void orderAxes(Shape& axes, const std::vector<Expr>& accesses, const Program& program,
               bool othersStay = false) {
  std::vector<std::optional<int64_t>> best;
  int64_t bestCount = 1;
  for (const Expr& access : accesses) {
    const Buffer& buffer = program.buffers[access->buffer];
    if (!buffer.strides) continue;
    std::vector<std::optional<int64_t>> steps;
    for (const Sym& axis : axes) steps.push_back(stepAlong(access, buffer, axis));
    const int64_t count = std::ranges::count_if(steps, [](const auto& step) { return step.has_value(); });
    if (count > bestCount) std::tie(best, bestCount) = std::pair(steps, count);
  }
  std::vector<size_t> places;
  for (size_t place = 0; place < best.size(); ++place) {
    if (best[place] || !othersStay) places.push_back(place);
  }
  std::vector<size_t> order = places;
  std::ranges::sort(order, {},
                    [&](size_t place) { return std::pair(-best[place].value_or(kUnbounded), place); });
  const Shape original = axes;
  for (size_t i = 0; i < places.size(); ++i) axes[places[i]] = original[order[i]];
}

/// For each buffer, the nest that writes most of it.
std::vector<const Nest*> mainWriters(const Program& program) {
  std::vector<const Nest*> writers(program.buffers.size());
  const auto weight = [](const Nest& nest) {
    return std::pair(!nest.reads().empty(), estimatePoints(nest.axes));
  };
  for (const Nest& nest : program.nests) {
    for (const Store& store : nest.stores) {
      const Nest*& writer = writers[store.target->buffer];
      if (writer == nullptr || weight(nest) > weight(*writer)) writer = &nest;
    }
  }
  return writers;
}

std::vector<bool> readByTiles(const Program& program) {
  std::vector<bool> read(program.buffers.size());
  for (const Nest& nest : program.nests) {
    if (!nest.isTiled()) continue;
    for (const Expr& load : loadsOf(nest.operands())) read[load->buffer] = true;
  }
  return read;
}

/// For each image that a convolution reads, the dimension of its channels. With that innermost, the sum runs
/// over consecutive memory, and not in steps of a few taps.
std::map<BufferId, int64_t> channelsOfImages(const Program& program) {
  std::map<BufferId, int64_t> dims;
  for (const Nest& nest : program.nests) {
    const auto* form = std::get_if<Contraction>(&nest.form);
    if (form == nullptr || !form->left.value.isDirectLoad() || nest.serialAxes.size() < 2) continue;
    const Sym& channel = nest.serialAxes.front();
    const Shape& indices = form->left.value->indices;
    const bool slides = std::ranges::any_of(indices, [&](const Sym& index) {
      const auto moves = [&](const Sym& axis) { return dependsOn(index, axis); };
      return std::ranges::any_of(nest.axes, moves) && std::ranges::any_of(nest.serialAxes, moves);
    });
    if (estimate(channel.extent()) >= kPanelWidth && slides && std::ranges::count(indices, channel) == 1)
      dims.emplace(form->left.value->buffer, std::ranges::find(indices, channel) - indices.begin());
  }
  return dims;
}

bool readsWindow(const Nest& nest) {
  constexpr size_t kLoadsForStore = 4;
  std::map<BufferId, size_t> loads;
  return std::ranges::any_of(nest.reads(), [&](const Expr& load) {
    return ++loads[load->buffer] >= kLoadsForStore * nest.stores.size();
  });
}

void orderSerialAxes(Nest& nest, const Program& program) {
  // Encoded weights have their order already. Positions count in the order given, and the other forms depend
  // on order too.
  if (const auto* form = std::get_if<Contraction>(&nest.form);
      form != nullptr && !isEncoded(form->right.value, program))
    orderAxes(nest.serialAxes, loadsOf({&form->left.value, 1}), program);
  if (nest.is<Reduce>() && !nest.as<Reduce>().findsPosition())
    orderAxes(nest.serialAxes, loadsOf(nest.operands()), program);
}

}  // namespace

void assignLayouts(Program& program, const Options& options) {
  const std::vector<const Nest*> writers = mainWriters(program);
  const std::vector<bool> tiled = readByTiles(program);
  const std::map<BufferId, int64_t> channels = channelsOfImages(program);
  // Layouts flow forwards: a nest follows what it reads, and what it writes follows the nest. So a
  // convolution, whose channels are its last axis, makes everything after it channels-last.
  for (Nest& nest : program.nests) {
    if (!nest.isTiled()) orderAxes(nest.axes, nest.reads(), program, nest.is<Reduce>());
    orderSerialAxes(nest, program);
    Shape axes = nest.axes;
    if (nest.is<Scan, Sort>()) axes.push_back(nest.serialAxes[0]);
    for (const Store& store : nest.stores) {
      const BufferId id = store.target->buffer;
      Buffer& buffer = program.buffers[id];
      if (buffer.strides || writers[id] != &nest) continue;
      Dims order = dimensionOrder(store.target, axes);
      if (channels.contains(id)) {
        std::erase(order, channels.at(id));
        order.push_back(channels.at(id));
      }
      buffer.strides = chooseStrides(buffer, order, tiled[id] && options.target.cacheBytes > 0);
    }
  }
  for (Buffer& buffer : program.buffers) {
    if (!buffer.strides && buffer.role != Buffer::Role::Weight)
      buffer.strides = contiguousStrides(buffer.sizes);
  }
  // Where reading and writing disagree, scattered loads are the cheaper, unless a window has many of them.
  for (Nest& nest : program.nests) {
    if (!nest.is<Pointwise, Update>()) continue;
    if (!readsWindow(nest)) orderAxes(nest.axes, {nest.stores.front().target}, program);
  }
}

}  // namespace ingot::loop
