// The formats of a matmul or convolution on a GPU. Activations stay floats, so quantizing only shrinks the
// weights, which is what a product of few rows waits for.
#include "ir/support/pages.h"
#include "passes/loop/lower/tiled.h"
#include "passes/loop/weights/integer_weights.h"

namespace ingot::loop {
namespace {

std::optional<BufferId> inIntegers(Lowering& lowering, const Weight& weight) {
  const Options& options = lowering.options;
  const bool isMatmul = weight.view.sizes().size() == weight.columnDim + 2;
  if (options.quantization == Quantization::None) {
    for (const Format& format : {kInt4, kInt8Quads, kInt8Quads.inGroups(kGroupLength)}) {
      if (const auto kept = isMatmul ? keepIntegers(lowering.program, weight, format) : std::nullopt)
        return kept;
    }
    return std::nullopt;
  }
  const bool hasGroups = isMatmul && exactDiv(weight.view.size(-1), kGroupLength);
  // An embedding's errors reach every layer, so one that is tied to this weight keeps eight bits.
  if (options.quantization == Quantization::Int8 || !hasGroups ||
      lowering.gatheredWeights.contains(weight.view.storage().get())) {
    const Format format = kInt8Quads.inGroups(hasGroups ? kGroupLength : 0);
    return quantizeWeight(lowering.program, weight, {.weights = format, .quantize = roundToNearest}, {});
  }
  const InputPlan* seen = options.calibration == nullptr ? nullptr : options.calibration->find(weight.view);
  const bool fits = seen != nullptr && seen->gram.defined() && seen->gram.size(0) == weight.view.size(-1);
  return quantizeWeight(lowering.program, weight, {.weights = kInt4, .quantize = searchAndCompensate},
                        {.gram = fits ? seen->gram : Tensor()});
}

/// A load of the node's value in `type`. Products that share an operand share its copy.
Expr loadAs(Lowering& lowering, const Node& node, DType type, const Shape& indices, bool wantsChannelsLast) {
  const Lowered& value = lowering.values.at(&node);
  const Expr element = withoutWidening(value.at(indices));
  if (element.isDirectLoad() && (element->dtype == type || type == DType::F32) &&
      !(wantsChannelsLast && lowering.program.buffers[element->buffer].role == Buffer::Role::Input))
    return Expr::cast(element, type);
  const auto [entry, isNew] = lowering.staged.try_emplace({&node, std::string(shortName(type))});
  if (isNew)
    entry->second.buffer = lowering.compute(type, value.sizes(), [&](const Shape& at) {
      const Expr given = withoutWidening(value.at(at));
      return given->dtype == type ? given : value.at(at);
    });
  if (isNew && wantsChannelsLast) layOutChannelsLast(lowering.program.buffers[entry->second.buffer]);
  return lowering.contentsOf(entry->second.buffer).at(indices);
}

}  // namespace

std::optional<Lowered> lowerStaged(Lowering& lowering, Product product) {
  Nest& nest = product.nest;
  DType type = product.operandType();
  if (type == DType::F32 && lowering.options.precision == Precision::Bf16) type = DType::BF16;
  std::optional<Weight> weight = weightOf(nest, lowering.program);
  std::optional<BufferId> packed;
  if (weight) {
    weight->panelWidth = 1;
    packed = inIntegers(lowering, *weight);
    if (!packed && isHalf(type) && weight->view.dtype() != type)
      packed = encodeFloats(lowering.program, *weight, Format::of(type));
    if (packed && lowering.options.releasesWeights) pageOut(weight->view.storage()->bytes);
  }
  Operand right{.format = Format::of(type)};
  if (packed) {
    right = {Expr::cast(withoutWidening(lowering.program.decode(*packed, panelAxes(nest))), type),
             lowering.program.buffers[*packed].encoding->format};
  } else {
    right.value = loadAs(lowering, *product.other, type, product.otherAt, false);
  }
  const Sym& channels = nest.serialAxes.back().extent();
  const bool hasWindow = estimate(channels) >= kPanelWidth && countOf(nest.serialAxes) != channels;
  nest.form = Contraction{
      {loadAs(lowering, *product.input.node, type, product.inputAt, hasWindow), Format::of(type)}, right};
  return addTiled(lowering, std::move(nest), product.resultAt);
}

}  // namespace ingot::loop
