// Gives a contraction the formats of its micro-kernel.
#include <algorithm>
#include <cmath>

#include "ir/primitives/shape_rules.h"
#include "passes/loop/lower/lowering.h"
#include "passes/loop/weights/micro_kernels.h"

namespace ingot::loop {
namespace {

bool isFinite(const Tensor& weight) {
  const Tensor values =
      contiguous(prim::map(ScalarOp::Cast, {prim::permute(weight, strideOrder(weight.meta()))}, DType::F32));
  return std::ranges::all_of(std::span(values.data<const float>(), values.numel().value()),
                             [](float value) { return std::isfinite(value); });
}

/// Scales each row of the first operand to as many bits as an i32 sum allows, and returns that row's step.
/// One with an infinity or NaN gets such a step, and so gives NaN throughout.
Expr quantizeRows(Lowering& lowering, Nest& nest, const Format& format) {
  const auto real = [](double value) { return Expr::constant(value, DType::F32); };
  Operand& left = std::get<Contraction>(nest.form).left;
  const Sym depth = nest.serialAxes.front();
  const double limit = std::min<double>(INT16_MAX, INT32_MAX / (127 * depth.extent().value()));
  Shape places = ProductAxes(nest).rows;
  const Lowered largest = lowering.reduce(
      DType::F32, extentsOf(places), {depth.extent()}, Combiner::Max, [&](Shape i, const Shape& r) {
        return Expr::apply(ScalarOp::Abs, {substitute(substitute(left.value, places, i), Shape{depth}, r)});
      });
  const Lowered steps =
      lowering.contentsOf(lowering.compute(DType::F32, largest.sizes(), [&](const Shape& i) {
        return Expr::apply(ScalarOp::Mul,
                           {Expr::apply(ScalarOp::Max, {largest.at(i), real(0x1p-100)}), real(1 / limit)});
      }));
  Expr step = steps.at(places);
  places.push_back(depth);
  const BufferId levels = lowering.compute(format.element, extentsOf(places), [&](const Shape& i) {
    // The sum has the nearest integer in its lowest bits.
    const Expr sum =
        Expr::apply(ScalarOp::Fma, {left.value, Expr::apply(ScalarOp::Div, {real(1), step}), real(0x1.8p23)});
    return Expr::bitcast(substitute(sum, places, i), DType::I32);
  });
  lowering.program.buffers[levels].strides = contiguousStrides(extentsOf(places));
  left = {Expr::load(levels, format.word(), places), format};
  return step;
}

}  // namespace

void encodeProduct(Lowering& lowering, Nest& nest) {
  Program& program = lowering.program;
  auto& form = std::get<Contraction>(nest.form);
  const auto weight = weightOf(nest, program);
  const MicroKernel* row = weight ? chooseMicroKernel(extentsOf(nest.serialAxes), lowering.options) : nullptr;
  if (row == nullptr || !ProductAxes(nest).batch.empty() || !isFinite(*weight)) return;
  const Shape axes = panelAxes(nest);
  const std::string name = program.buffers[withoutWidening(form.right.value)->buffer].name;
  const BufferId packed = encodeWeight(program, name, *weight, 0, row->weights, row->quantize);
  const Encoding encoding = *program.buffers[packed].encoding;
  form.right = {program.decode(packed, axes), row->weights};
  if (row->weights.group != 0) return;

  // One scale for each column multiplies the finished sum.
  const Expr word = program.load(packed, encoding.wordAt(axes));
  Expr sum = Expr::reduced(DType::F32);
  form.right.value = encoding.unpack(word, axes);
  if (const int together = row->activations.together; together > 1) {
    form.accumulator = DType::I32;
    sum = Expr::apply(ScalarOp::Mul, {Expr::cast(Expr::reduced(DType::I32), DType::F32),
                                      quantizeRows(lowering, nest, row->activations)});
    form.right.value = word;
    const Sym step = Sym::index("step", floorDiv(nest.serialAxes[0].extent(), together));
    nest.substitute(nest.serialAxes, Shape{step * together});
    nest.serialAxes = {step};
  }
  nest.replaceReduced(
      Expr::apply(ScalarOp::Mul, {sum, program.load(*encoding.scales, encoding.scaleAt(axes))}));
}

}  // namespace ingot::loop
