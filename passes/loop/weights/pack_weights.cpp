#include <algorithm>
#include <bit>
#include <map>

#include "ir/loop/target.h"
#include "ir/primitives/primitives.h"
#include "passes/loop/analysis/access_order.h"
#include "passes/loop/passes.h"
#include "passes/loop/weights/quantize_panels.h"

namespace ingot::loop {
namespace {

/// Up to this many rows a product waits for its weights, so their size is what counts.
constexpr int64_t kMemoryBoundRows = 8;
/// A view that repeats a weight's elements is not spelled out in the artifact beyond this size.
constexpr int64_t kMostRepeatedElements = int64_t{1} << 20;

/// `load` as a view of its weight with one dimension for each of `axes`, if it is affine in them.
std::optional<Tensor> viewOver(const Expr& load, const Tensor& data, const Shape& axes) {
  AffineMap map{.sizes = extentsOf(axes), .offsets = load->indices};
  for (const Sym& axis : axes) {
    for (Sym& rest : map.offsets) {
      const auto step = coefficientOf(rest, axis);
      if (!step || !step->isConstant() || !axis.extent().isConstant()) return std::nullopt;
      map.steps.push_back(*step);
      rest = rest - *step * axis;
    }
  }
  if (!std::ranges::all_of(map.offsets, &Sym::isConstant)) return std::nullopt;
  if (product(map.sizes).value() > std::max(data.numel().value(), kMostRepeatedElements)) return std::nullopt;
  return prim::affine(data, map);
}

Tensor contiguous(const Tensor& tensor) {
  return tensor.meta().isContiguous() ? tensor : prim::copy(tensor, contiguousStrides(tensor.sizes()));
}

/// From [batch..., columns, depth...] to [batch..., panels, depth..., kPanelWidth].
Tensor toPanels(Tensor view, int64_t columnDim) {
  Shape after(view.rank());
  after[columnDim] = mod(-view.size(columnDim), kPanelWidth);
  if (after[columnDim] != 0) view = prim::pad(view, Shape(view.rank()), after, 0);
  Shape sizes = view.sizes();
  sizes[columnDim] = floorDiv(sizes[columnDim], kPanelWidth);
  sizes.insert(sizes.begin() + columnDim + 1, kPanelWidth);
  Dims order;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (dim != columnDim + 1) order.push_back(dim);
  }
  order.push_back(columnDim + 1);
  return contiguous(prim::permute(prim::reshape(view, sizes), order));
}

/// Checkpoints are often bf16 values stored as f32.
Tensor narrowedIfExact(const Tensor& packed) {
  if (packed.dtype() != DType::F32) return packed;
  const std::span values(packed.data<const float>(), packed.numel().value());
  const bool exact = std::ranges::all_of(
      values, [](float value) { return (std::bit_cast<uint32_t>(value) & 0xffffU) == 0; });
  return exact ? prim::map(ScalarOp::Cast, {packed}, DType::BF16) : packed;
}

Shape panelIndices(Shape indices, size_t columnDim) {
  indices.push_back(mod(indices[columnDim], kPanelWidth));
  indices[columnDim] = floorDiv(indices[columnDim], kPanelWidth);
  return indices;
}

bool isIndirect(const Sym& index) {
  bool found = false;
  forEachLeaf(index, [&](const Sym& leaf) { found = found || indirectOperand(*leaf.asAtom()); });
  return found;
}

class Packer {
 public:
  Packer(Program& program, const Preferences& preferences) : program_(program), preferences_(preferences) {}

  void run() {
    for (Nest& nest : std::exchange(program_.nests, {})) {
      if (preferences_.readsPanels && nest.form == Nest::Form::Contraction) packSecondOperand(nest);
      program_.nests.push_back(std::move(nest));
    }
    for (Nest& nest : program_.nests) {
      nest.transform([&](const Expr& node) { return readPackedCopy(node); });
      layOutWeights(nest);
    }
  }

 private:
  struct Packed {
    Tensor view;
    size_t columnDim = 0;
    BufferId buffer = 0;
    std::optional<QuantizedPanels> quantized;
  };

  void packSecondOperand(Nest& nest) {
    Expr& operand = nest.operands[1];
    Shape axes;
    int64_t rows = 1;
    for (const Sym& axis : std::span(nest.axes).first(nest.axes.size() - 1)) {
      if (dependsOn(operand, axis)) {
        axes.push_back(axis);
      } else {
        rows *= estimate(axis.extent());
      }
    }
    const size_t columnDim = axes.size();
    axes.push_back(nest.axes.back());
    axes.insert(axes.end(), nest.serialAxes.begin(), nest.serialAxes.end());

    const bool widens = operand->kind == Expr::Kind::Apply && operand->op == ScalarOp::Cast &&
                        isHalf(operand->operands[0]->dtype);
    const Expr load = widens ? operand->operands[0] : operand;
    std::optional<Tensor> view;
    if (load.isDirectLoad() && program_.buffers[load->buffer].role == Buffer::Role::Weight &&
        program_.buffers[load->buffer].data.defined()) {
      view = viewOver(load, program_.buffers[load->buffer].data, axes);
    }
    const Packed packed = view ? packNow(nest, *view, columnDim, rows, program_.buffers[load->buffer].name)
                               : Packed{.buffer = packAtRunTime(nest, axes, columnDim)};
    if (packed.quantized) {
      packed.quantized->feed(program_, nest);
    } else {
      operand = Expr::cast(program_.load(packed.buffer, panelIndices(axes, columnDim)), DType::F32);
    }
  }

  Packed packNow(const Nest& nest, const Tensor& view, size_t columnDim, int64_t rows, std::string name) {
    std::vector<Packed>& known = packed_[view.storage().get()];
    for (const Packed& entry : known) {
      if (entry.view.meta() == view.meta() && entry.columnDim == columnDim) return entry;
    }
    Packed& packed = known.emplace_back(Packed{view, columnDim});
    Tensor data = toPanels(view, static_cast<int64_t>(columnDim));
    if (preferences_.quantization != Quantization::None && columnDim == 0 && !nest.condition)
      packed.quantized = QuantizedPanels::make(program_, name, data, preferences_);
    if (packed.quantized) return packed;
    if (rows <= kMemoryBoundRows || preferences_.alwaysNarrows) data = narrowedIfExact(data);
    packed.buffer = program_.add({.role = Buffer::Role::Weight,
                                  .name = std::move(name),
                                  .dtype = data.dtype(),
                                  .sizes = data.sizes(),
                                  .strides = contiguousStrides(data.sizes()),
                                  .data = data});
    return packed;
  }

  /// The unused columns of the last panel keep whatever the arena held; their results are never stored.
  BufferId packAtRunTime(const Nest& nest, const Shape& axes, size_t columnDim) {
    Shape sizes = extentsOf(axes);
    sizes[columnDim] = ceilDiv(sizes[columnDim], kPanelWidth);
    sizes.emplace_back(kPanelWidth);
    const BufferId buffer =
        program_.add({.name = nest.label, .sizes = sizes, .strides = contiguousStrides(sizes)});
    Nest pack{.axes = axes,
              .stores = {{program_.load(buffer, panelIndices(axes, columnDim)), nest.operands[1]}},
              .label = nest.label,
              .module = nest.module,
              .origins = nest.origins};
    std::rotate(pack.axes.begin() + columnDim, pack.axes.begin() + columnDim + 1, pack.axes.end());
    program_.nests.push_back(std::move(pack));
    return buffer;
  }

  /// Lets an embedding that is tied to a matmul read the packed copy, so that the artifact holds one.
  Expr readPackedCopy(const Expr& node) const {
    if (!node.isLoad() || program_.buffers[node->buffer].strides ||
        !program_.buffers[node->buffer].data.defined())
      return node;
    const Tensor& data = program_.buffers[node->buffer].data;
    const auto known = packed_.find(data.storage().get());
    if (known == packed_.end()) return node;
    for (const Packed& entry : known->second) {
      if (entry.view.meta() != data.meta()) continue;
      if (entry.quantized) {
        // Where a four-bit level lies in its word is no address, so it cannot be indirect.
        if (node->indices.size() != 2 || isIndirect(node->indices[1])) continue;
        return Expr::cast(entry.quantized->element(node->indices, node->operands), node->dtype);
      }
      const DType stored = program_.buffers[entry.buffer].dtype;
      return Expr::cast(
          Expr::load(entry.buffer, stored, panelIndices(node->indices, entry.columnDim), node->operands),
          node->dtype);
    }
    return node;
  }

  /// A weight's first reader decides its layout.
  void layOutWeights(const Nest& nest) {
    const bool serialInnermost = reducesRows(nest, program_) || nest.form == Nest::Form::Contraction;
    Shape axes = serialInnermost ? nest.axes : nest.serialAxes;
    const Shape& inner = serialInnermost ? nest.serialAxes : nest.axes;
    axes.insert(axes.end(), inner.begin(), inner.end());
    for (const Expr& load : nest.reads()) {
      Buffer& buffer = program_.buffers[load->buffer];
      if (buffer.strides) continue;
      const Dims order = dimensionOrder(load, axes);
      buffer.strides = stridesInOrder(buffer.sizes, order);
      if (buffer.data.defined()) buffer.data = contiguous(prim::permute(buffer.data, order));
    }
  }

  Program& program_;
  const Preferences& preferences_;
  std::map<const Storage*, std::vector<Packed>> packed_;
};

}  // namespace

void packWeights(Program& program, const Preferences& preferences) { Packer(program, preferences).run(); }

}  // namespace ingot::loop
