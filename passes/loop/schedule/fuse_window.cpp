#include "passes/loop/schedule/fuse_window.h"

#include <algorithm>

#include "passes/loop/analysis/uses.h"

namespace ingot::loop {
namespace {

/// An intermediate of fewer elements stays in cache by itself.
constexpr int64_t kFewestElements = int64_t{1} << 14;
/// Enough pieces for threads to share evenly.
constexpr int64_t kFewestPieces = 12;
/// What the trip through a shared cache costs a vector, in steps of the contraction's depth.
constexpr double kStepsSaved = 14;

enum Dimension : uint8_t { Batch, Channel, Row, Column };

/// How the producer writes the padded image and how the consumer reads it.
struct Window {
  BufferId image = 0;
  std::optional<Expr> fill;
  int64_t top = 0;
  int64_t left = 0;
  /// The consumer's axes. The batch is 0 if it has none.
  Sym batch;
  Sym channel;
  Sym row;
  int64_t stride = 1;
  int64_t height = 1;
};

struct Pieces {
  int64_t channels = 0;
  /// Of the consumer, and of the image.
  int64_t rows = 0;
  int64_t imageRows = 0;
};

bool isAxisOf(const Nest& nest, const Sym& index) { return std::ranges::count(nest.axes, index) == 1; }

/// A convolution's axes are batch, row, column, group and channel.
bool matchProducer(const Program& program, const Nest& nest, Window& window) {
  if (!nest.is<Contraction>() || nest.stores.size() != 1 || nest.axes.size() != 5) return false;
  const Expr& target = nest.stores[0].target;
  const Buffer& image = program.buffers[target->buffer];
  const Shape& at = target->indices;
  if (!target.isDirectLoad() || at.size() != 4 || image.dtype != DType::F32 ||
      image.role != Buffer::Role::Temporary || image.finalValueOf ||
      !product(std::span(image.sizes).subspan(1)).isConstant()) {
    return false;
  }
  const Sym top = at[Row] - nest.axes[1];
  const Sym left = at[Column] - nest.axes[2];
  if (at[Batch] != (image.sizes[Batch] == 1 ? 0 : nest.axes[0]) ||
      nest.axes[0].extent() != image.sizes[Batch] || at[Channel] != nest.axes[4] ||
      nest.axes[4].extent() != image.sizes[Channel] || !top.isConstant() || !left.isConstant() ||
      !ProductAxes(nest).batch.empty()) {
    return false;
  }
  window = {.image = target->buffer, .top = top.value(), .left = left.value()};
  return true;
}

/// Whether every value of `index` is below `first` or from `end` on. Both sides of a padding are one nest,
/// whose first axis picks the side.
bool liesOutside(const Sym& index, const Nest& nest, int64_t first, const Sym& end) {
  const auto isOutside = [&](const Sym& value) {
    return provenLess(value, first) || provenLessEqual(end, value);
  };
  return isOutside(index) || std::ranges::any_of(nest.axes, [&](const Sym& side) {
           return side.extent() == 2 && isOutside(substitute(index, Shape{side}, Shape{0})) &&
                  isOutside(substitute(index, Shape{side}, Shape{1}));
         });
}

/// Whether the nest stores a constant outside what the producer writes.
bool fillsBorder(const Nest& nest, const Nest& producer, Window& window) {
  if (!nest.is<Pointwise>() || nest.stores.size() != 1) return false;
  const auto& [target, value, marks] = nest.stores[0];
  if (target->buffer != producer.stores[0].target->buffer || value->kind != Expr::Kind::Real ||
      (window.fill && *window.fill != value))
    return false;
  if (!liesOutside(target->indices[Row], nest, window.top, window.top + producer.axes[1].extent()) &&
      !liesOutside(target->indices[Column], nest, window.left, window.left + producer.axes[2].extent())) {
    return false;
  }
  window.fill = value;
  return true;
}

bool matchConsumer(const Program& program, const Nest& nest, const Nest& producer, Window& window) {
  if (!nest.is<Pointwise>() || nest.axes.size() < 3) return false;
  const std::vector<Expr> loads = ofBuffer(nest.reads(), window.image);
  if (loads.empty()) return false;
  const Shape& sizes = program.buffers[window.image].sizes;
  window.batch = loads[0]->indices[Batch];
  window.channel = nest.axes.back();
  window.row = nest.axes[nest.axes.size() - 3];
  const Sym stride = coefficientOf(loads[0]->indices[Row], window.row).value_or(0);
  const bool hasBatch = isAxisOf(nest, window.batch) && window.batch.extent() == sizes[Batch];
  if (!stride.isConstant() || stride.value() < 1 || window.channel.extent() != sizes[Channel] ||
      !window.row.extent().isConstant() || (!hasBatch && sizes[Batch] != 1) ||
      nest.axes.size() != (hasBatch ? 4 : 3) || (hasBatch && window.batch != nest.axes[0])) {
    return false;
  }
  window.stride = stride.value();
  for (const Expr& load : loads) {
    const Sym below = load->indices[Row] - (stride * window.row);
    if (!load.isDirectLoad() || load->indices[Batch] != window.batch ||
        load->indices[Channel] != window.channel || !below.isConstant())
      return false;
    window.height = std::max(window.height, below.value() + 1);
  }
  // Pieces run in any order, so none may store what another reads.
  return std::ranges::none_of(nest.stores, [&](const Store& store) {
    return std::ranges::any_of(loadsOf(producer.expressions()),
                               [&](const Expr& access) { return access->buffer == store.target->buffer; });
  });
}

/// A tile that is few vectors wide loads more for each product, and ends sooner.
double slowdownOf(int64_t channels, const Target& target) {
  const int64_t vectors = channels / target.lanes;
  if (vectors == 1) return 1.6;
  return vectors == 2 && target.vectorRegisters > 16 ? 1.1 : 1;
}

/// Strips overlap, so the producer repeats some rows.
std::optional<Pieces> choosePieces(const Buffer& image, const Nest& producer, const Window& window,
                                   const Target& target) {
  const int64_t channels = image.sizes[Channel].value();
  const int64_t rows = window.row.extent().value();
  if (estimate(product(image.sizes)) < kFewestElements) return std::nullopt;
  std::optional<Pieces> best;
  double bestCost = 0;
  for (int64_t strips = 1; strips <= rows; ++strips) {
    if (rows % strips != 0) continue;
    const int64_t imageRows =
        strips == 1 ? image.sizes[Row].value() : ((rows / strips - 1) * window.stride) + window.height;
    const double work = strips == 1 ? 1
                                    : static_cast<double>(imageRows * strips) /
                                          static_cast<double>(producer.axes[1].extent().value());
    if ((work - 1) * static_cast<double>(estimatePoints(producer.serialAxes)) > kStepsSaved) break;
    for (const int64_t group : {3 * kPanelWidth, 4 * kPanelWidth, 2 * kPanelWidth, kPanelWidth}) {
      const int64_t bytes = group * imageRows * image.sizes[Column].value() * byteSize(image.dtype);
      const double cost = work * slowdownOf(group, target);
      if (channels % group == 0 && bytes <= target.cacheBytes / 4 &&
          estimate(image.sizes[Batch]) * strips * (channels / group) >= kFewestPieces &&
          (!best || cost < bestCost)) {
        best = Pieces{group, rows / strips, imageRows};
        bestCost = cost;
      }
    }
  }
  return best;
}

class PieceBuilder {
 public:
  PieceBuilder(Program& program, const Window& window, const Pieces& pieces)
      : program_(program),
        window_(window),
        pieces_(pieces),
        sizes_(program.buffers[window.image].sizes),
        shared_(makeAxes("piece", {sizes_[Batch], floorDiv(window.row.extent(), pieces.rows),
                                   floorDiv(sizes_[Channel], pieces.channels)})),
        hasStrips_(shared_[1].extent() != 1),
        firstRow_(hasStrips_ ? shared_[1] * pieces.rows : 0),
        channel_(Sym::index("channel", pieces.channels)) {
    const Shape sizes = {pieces.imageRows, sizes_[Column], pieces.channels};
    local_ = program.add(
        {.name = program.buffers[window.image].name, .sizes = sizes, .strides = contiguousStrides(sizes)});
  }

  Kernel build(const Nest& producer, const Nest& consumer) const {
    Kernel kernel{.nests = {produce(producer)},
                  .sharedAxes = shared_.size(),
                  .locals = {{local_, product(program_.buffers[local_].sizes).value()}}};
    const Sym& height = producer.axes[1].extent();
    const Sym& width = producer.axes[2].extent();
    addBorder(kernel, 0, pieces_.imageRows, 0, window_.left);
    addBorder(kernel, 0, pieces_.imageRows, window_.left + width, sizes_[Column] - window_.left - width);
    if (!hasStrips_) {
      addBorder(kernel, 0, window_.top, window_.left, width);
      addBorder(kernel, window_.top + height, sizes_[Row] - window_.top - height, window_.left, width);
    }
    kernel.nests.push_back(consume(consumer));
    for (Nest& nest : kernel.nests) {
      nest.axes.insert(nest.axes.begin(), shared_.begin(), shared_.end());
      nest.renameAxes();
    }
    return kernel;
  }

 private:
  Sym wholeChannel() const { return (shared_[2] * pieces_.channels) + channel_; }

  Nest produce(Nest nest) const {
    const Sym height = nest.axes[1].extent();
    const Sym row = Sym::index("row", hasStrips_ ? pieces_.imageRows : height);
    // A strip's rows beyond the image repeat its edge, and the fill is stored in their place.
    const Sym wanted = hasStrips_ ? (firstRow_ * window_.stride) + row - window_.top : row;
    const Sym column = nest.axes[2];
    nest.substitute(Shape{nest.axes[0], nest.axes[1], nest.axes[4]},
                    Shape{shared_[0], max(min(wanted, height - 1), 0), wholeChannel()});
    nest.axes = {row, column, channel_};
    Store& store = nest.stores[0];
    store.target =
        program_.load(local_, {hasStrips_ ? row : row + window_.top, column + window_.left, channel_});
    const Sym inside = min(isLessEqual(0, wanted), isLess(wanted, height));
    if (inside != 1)
      store.value = Expr::apply(ScalarOp::Where,
                                {Expr::cast(Expr::index(inside), DType::Bool), store.value, *window_.fill});
    return nest;
  }

  void addBorder(Kernel& kernel, const Sym& top, const Sym& height, const Sym& left, const Sym& width) const {
    if (height == 0 || width == 0) return;
    const Shape axes = makeAxes("i", {height, width, pieces_.channels});
    kernel.nests.push_back(
        {.axes = axes,
         .stores = {{program_.load(local_, {top + axes[0], left + axes[1], axes[2]}), *window_.fill}}});
  }

  Nest consume(Nest nest) const {
    const Sym row = Sym::index("row", pieces_.rows);
    const Sym column = nest.axes[nest.axes.size() - 2];
    Shape from = {window_.row, window_.channel};
    Shape to = {firstRow_ + row, wholeChannel()};
    if (!window_.batch.isConstant()) {
      from.push_back(window_.batch);
      to.push_back(shared_[0]);
    }
    nest.substitute(from, to);
    nest.transform([&](const Expr& node) {
      if (!node.isLoad() || node->buffer != window_.image) return node;
      return program_.load(
          local_, {node->indices[Row] - (firstRow_ * window_.stride), node->indices[Column], channel_});
    });
    nest.axes = {row, column, channel_};
    return nest;
  }

  Program& program_;
  Window window_;
  Pieces pieces_;
  Shape sizes_;
  /// Batch, strip and group.
  Shape shared_;
  bool hasStrips_;
  Sym firstRow_;
  Sym channel_;
  BufferId local_ = 0;
};

}  // namespace

std::optional<FusedWindow> fuseWindow(Program& program, std::span<const Nest> nests,
                                      std::span<const UseCount> uses, const Target& target) {
  const Nest& producer = nests.front();
  Window window;
  if (!matchProducer(program, producer, window) || uses[window.image].readers != 1) return std::nullopt;
  size_t last = 1;
  while (last < nests.size() && fillsBorder(nests[last], producer, window)) ++last;
  if (last == nests.size() || uses[window.image].writers != last ||
      !matchConsumer(program, nests[last], producer, window))
    return std::nullopt;
  const Buffer& image = program.buffers[window.image];
  const bool isWhole =
      producer.axes[1].extent() == image.sizes[Row] && producer.axes[2].extent() == image.sizes[Column];
  const auto pieces = isWhole || window.fill ? choosePieces(image, producer, window, target) : std::nullopt;
  if (!pieces) return std::nullopt;
  return FusedWindow{PieceBuilder(program, window, *pieces).build(producer, nests[last]), last + 1};
}

}  // namespace ingot::loop
