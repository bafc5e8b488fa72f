// GELU and SiLU are `max(x, 0) - |x| * h(|x|)`, where `h` falls from 1/2 to 0. The eighth root of `h` is
// close to a short polynomial, so neither needs an exponential or a division.
#include <algorithm>
#include <numbers>
#include <span>

#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

// Minimax fits of the activation's absolute error, from the highest power down. They stay negative past their
// root. The errors are 3e-6, 2e-5 and 7e-4.
constexpr std::array kGelu = {-0.000186211978, 0.00190854621, -0.001039259,
                              -0.031780449,    -0.0914762826, 0.917004043};
constexpr std::array kTanhGelu = {-0.000165654431, 0.00155074529, -0.000218891424,
                                  -0.0322437294,   -0.0913937241, 0.917004043};
constexpr std::array kSilu = {-0.000152025167, 0.00274743614, -0.0137303751, -0.0574219723, 0.917004043};

Expr real(double value) { return Expr::constant(value, DType::F32); }
Expr times(const Expr& a, const Expr& b) { return Expr::apply(ScalarOp::Mul, {a, b}); }
Expr rectified(const Expr& x) { return Expr::apply(ScalarOp::Max, {x, real(0)}); }

Expr fitted(const Expr& x, std::span<const double> coefficients) {
  const Expr magnitude = Expr::apply(ScalarOp::Abs, {x});
  Expr share = real(coefficients.front());
  for (const double coefficient : coefficients.subspan(1))
    share = Expr::apply(ScalarOp::Fma, {share, magnitude, real(coefficient)});
  share = rectified(share);
  for (int i = 0; i < 3; ++i) share = times(share, share);
  return Expr::apply(ScalarOp::Fma, {Expr::apply(ScalarOp::Neg, {share}), magnitude, rectified(x)});
}

bool isTanhArgument(const Expr& argument, const Expr& x) {
  const auto sum = besideConstant(argument, ScalarOp::Mul,
                                  static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  return sum && sum->is(ScalarOp::Add) && (*sum)->operands[0] == x &&
         besideConstant((*sum)->operands[1], ScalarOp::Mul, 0.044715F) == times(times(x, x), x);
}

Expr withQuickGelu(const Expr& node) {
  if (!node.is(ScalarOp::Mul)) return node;
  const auto x = besideConstant(node->operands[0], ScalarOp::Mul, 0.5);
  const auto curve = besideConstant(node->operands[1], ScalarOp::Add, 1);
  if (!x || !curve) return node;
  if (curve->is(ScalarOp::Erf) &&
      besideConstant((*curve)->operands[0], ScalarOp::Mul, std::numbers::sqrt2_v<float> / 2) == x)
    return fitted(*x, kGelu);
  return curve->is(ScalarOp::Tanh) && isTanhArgument((*curve)->operands[0], *x) ? fitted(*x, kTanhGelu)
                                                                                : node;
}

/// Depthwise convolutions are the pointwise nests that add up products.
bool isConvolved(const Expr& x) {
  bool found = false;
  forEachNode({&x, 1}, [&](const Expr& node) { found = found || node.is(ScalarOp::Fma); });
  return found;
}

Expr withQuickSilu(const Expr& node, bool isProduct) {
  if (!node.is(ScalarOp::Div) || node->dtype != DType::F32) return node;
  const Expr& x = node->operands[0];
  const bool matches = besideConstant(node->operands[1], ScalarOp::Add, 1) ==
                       Expr::apply(ScalarOp::Exp, {Expr::apply(ScalarOp::Neg, {x})});
  return matches && (isProduct || isConvolved(x)) ? fitted(x, kSilu) : node;
}

}  // namespace

void approximateActivations(Program& program, const Options& options) {
  for (Nest& nest : program.nests) {
    const auto* product = std::get_if<Contraction>(&nest.form);
    const bool isRounded = product != nullptr && product->isApproximate;
    if (isRounded) nest.transform(withQuickGelu);
    // SiLU's error would show beside that of bf16 or of groups, and in a result that nothing rounds.
    const bool isCoarse = isRounded ? product->result() == DType::I32 && nest.serialAxes.size() > 1
                                    : nest.is<Pointwise>() && options.quantization == Quantization::Int8;
    const auto isInternal = [&](const Store& store) {
      return program.buffers[store.target->buffer].isInternal();
    };
    if (isCoarse && std::ranges::all_of(nest.stores, isInternal))
      nest.transform([&](const Expr& node) { return withQuickSilu(node, isRounded); });
  }
}

}  // namespace ingot::loop
