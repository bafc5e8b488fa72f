#include <algorithm>
#include <bit>
#include <map>

#include "ir/primitives/primitives.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/pages.h"
#include "passes/loop/analysis/access_order.h"
#include "passes/loop/passes.h"
#include "passes/loop/weights/panels.h"

namespace ingot::loop {
namespace {

/// Up to this many rows a product waits for its weights, so their size is what counts.
constexpr int64_t kMemoryBoundRows = 8;

/// Checkpoints are often bf16 values stored as f32.
bool holdsOnlyBf16(const Tensor& weight) {
  if (weight.dtype() != DType::F32) return false;
  const Tensor dense = contiguous(prim::permute(weight, strideOrder(weight.meta())));
  return std::ranges::all_of(std::span(dense.data<const uint32_t>(), dense.numel().value()),
                             [](uint32_t bits) { return (bits & 0xffffU) == 0; });
}

bool isIndirect(const Sym& index) {
  bool found = false;
  forEachLeaf(index, [&](const Sym& leaf) { found = found || indirectOperand(*leaf.asAtom()); });
  return found;
}

class Packer {
 public:
  Packer(Program& program, const Options& options) : program_(program), options_(options) {}

  void run() {
    for (Nest& nest : std::exchange(program_.nests, {})) {
      if (options_.target.readsPanels && nest.is<Contraction>()) {
        if (!isEncoded(nest.as<Contraction>().right.value, program_)) packSecondOperand(nest);
        turnFirstOperand(nest);
      }
      program_.nests.push_back(std::move(nest));
    }
    for (BufferId id = 0; id < std::ssize(program_.buffers); ++id) {
      const std::optional<Encoding>& encoding = program_.buffers[id].encoding;
      if (encoding && encoding->source.defined()) encoded_.emplace(encoding->source.rawData(), id);
    }
    for (Nest& nest : program_.nests) {
      nest.transform([&](const Expr& node) { return readPackedCopy(node); });
      layOutWeights(nest);
    }
  }

 private:
  void packSecondOperand(Nest& nest) {
    Operand& operand = std::get<Contraction>(nest.form).right;
    const Shape axes = panelAxes(nest);
    BufferId packed = 0;
    if (const auto weight = weightOf(nest, program_)) {
      const auto& form = nest.as<Contraction>();
      const bool isMemoryBound = (!form.condition || form.conditionOdds > 0) &&
                                 estimatePoints(ProductAxes(nest).rows) <= kMemoryBoundRows;
      const bool narrows = (isMemoryBound && options_.precision == Precision::Bf16) ||
                           ((isMemoryBound || options_.alwaysNarrows) && holdsOnlyBf16(weight->view));
      packed = encodeFloats(program_, *weight, Format::of(narrows ? DType::BF16 : weight->view.dtype()));
      if (options_.releasesWeights) pageOut(weight->view.storage()->bytes);
    } else {
      const Encoding encoding{.columnDim = axes.size() - nest.serialAxes.size() - 1};
      Nest& pack =
          program_.nests.emplace_back(packingNest(program_, axes, encoding, operand.value, nest.from.label));
      pack.from = nest.from;
      packed = pack.stores[0].target->buffer;
    }
    operand = {program_.decode(packed, axes), program_.buffers[packed].encoding->format};
  }

  /// A tile would use a few bytes of each cache line of a transposed matrix, as in a weight's gradient.
  void turnFirstOperand(Nest& nest) {
    constexpr int64_t kLargeSide = 128;
    auto& form = std::get<Contraction>(nest.form);
    const Expr load = form.left.value;
    const ProductAxes roles(nest);
    if (form.condition || !load.isDirectLoad() || load->dtype != DType::F32 || !roles.batch.empty() ||
        !program_.buffers[load->buffer].strides ||
        std::min({estimatePoints(roles.rows), estimatePoints(nest.serialAxes),
                  estimate(nest.axes.back().extent())}) < kLargeSide ||
        stepAlong(load, program_.buffers[load->buffer], roles.rows.back()) != 1)
      return;
    const auto isAffine = [&](const Sym& index) {
      return coefficientOf(index, roles.rows.back()).has_value();
    };
    if (!std::ranges::all_of(load->indices, isAffine)) return;
    Buffer buffer{.name = nest.from.label,
                  .dtype = DType::F32,
                  .sizes = {countOf(roles.rows), countOf(nest.serialAxes)}};
    // A copy of a convolution's windows would be many times the image.
    if (estimate(product(buffer.sizes)) > estimate(product(program_.buffers[load->buffer].sizes))) return;
    buffer.strides = chooseStrides(buffer, {0, 1}, true);
    form.left.value = program_.load(
        program_.add(std::move(buffer)),
        {flatten(roles.rows, extentsOf(roles.rows)), flatten(nest.serialAxes, extentsOf(nest.serialAxes))});
    Shape axes = roles.rows;
    axes.insert(axes.end(), nest.serialAxes.begin(), nest.serialAxes.end());
    program_.nests.emplace_back(Nest{.axes = axes, .stores = {{form.left.value, load}}}).from = nest.from;
  }

  /// Lets an embedding that is tied to a matmul read the packed copy, so that the artifact holds one.
  Expr readPackedCopy(const Expr& node) const {
    if (!node.isLoad() || program_.buffers[node->buffer].strides ||
        !program_.buffers[node->buffer].data.defined())
      return node;
    const Tensor& data = program_.buffers[node->buffer].data;
    for (auto [entry, end] = encoded_.equal_range(data.rawData()); entry != end; ++entry) {
      const Encoding& encoding = *program_.buffers[entry->second].encoding;
      // Where a value lies in its word is no address, so it cannot be indirect.
      if (encoding.source.meta() == data.meta() &&
          (encoding.format.together == 1 || !isIndirect(node->indices.back())))
        return Expr::cast(program_.decode(entry->second, node->indices, node->operands), node->dtype);
    }
    return node;
  }

  /// A weight's first reader decides its layout.
  void layOutWeights(const Nest& nest) {
    const bool serialInnermost = reducesRows(nest, program_) || nest.is<Contraction>();
    Shape axes = serialInnermost ? nest.axes : nest.serialAxes;
    const Shape& inner = serialInnermost ? nest.serialAxes : nest.axes;
    axes.insert(axes.end(), inner.begin(), inner.end());
    for (const Expr& load : nest.reads()) {
      Buffer& buffer = program_.buffers[load->buffer];
      if (buffer.strides) continue;
      Dims order = dimensionOrder(load, axes);
      // What one index chooses, such as a row of an embedding, should lie together.
      const auto chosen =
          std::ranges::find_if(order, [&](int64_t dim) { return isIndirect(load->indices[dim]); });
      if (chosen != order.end()) std::rotate(order.begin(), chosen, chosen + 1);
      buffer.strides = stridesInOrder(buffer.sizes, order);
      if (buffer.data.defined()) buffer.data = contiguous(prim::permute(buffer.data, order));
    }
  }

  Program& program_;
  const Options& options_;
  std::multimap<const std::byte*, BufferId> encoded_;
};

}  // namespace

void packWeights(Program& program, const Options& options) { Packer(program, options).run(); }

}  // namespace ingot::loop
