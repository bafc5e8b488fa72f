#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/dispatch/functions.h"
#include "ir/kernels/elements.h"
#include "passes/analysis/attention.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

/// What PyTorch's attention can do to the scores.
struct Masking {
  double scale = 1;
  /// At most one of these three. `hidden` is the same for all queries.
  Arg bias;
  Arg hidden;
  bool isCausal = false;
};

bool isLowest(Matcher& matcher, const Arg& arg) {
  const Tensor value = matcher.constant(arg);
  const auto element = value.defined() ? commonElement(value) : std::nullopt;
  return arg == Arg(kLowest) || (element && element->is(kLowest));
}

bool hidesLaterKeys(const Tensor& mask, const Sym& keys) {
  if (!mask.defined() || mask.size(-1) != keys || mask.size(-2) != keys) return false;
  const std::vector<int64_t> elements = kernels::readAll<int64_t>(mask);
  const auto side = static_cast<size_t>(keys.value());
  for (size_t i = 0; i < elements.size(); ++i) {
    if ((elements[i] != 0) != (i % side > i / side % side)) return false;
  }
  return true;
}

std::optional<Masking> maskingOf(Matcher& matcher, const WrittenAttention& found) {
  Masking masking;
  int masks = 0;
  for (const auto& [op, node, operand, kept, hidden] : found.steps) {
    if (op == ScalarOp::Mul || op == ScalarOp::Div) {
      const double factor = *matcher.number(operand);
      if (factor < 0 || !masking.bias.isNone()) return std::nullopt;
      masking.scale *= op == ScalarOp::Mul ? factor : 1 / factor;
      continue;
    }
    const TensorMeta* mask = metaOf(op == ScalarOp::Add ? operand : hidden);
    if (++masks > 1 || mask == nullptr || node->meta().sizes != found.sizes) return std::nullopt;
    if (op == ScalarOp::Add) {
      if (mask->dtype != node->meta().dtype) return std::nullopt;
      masking.bias = operand;
      continue;
    }
    // Filling hides a NaN in a key, and PyTorch's mask does not. Only for these two kinds can that be undone.
    if (!isLowest(matcher, operand) || mask->dtype != DType::Bool || mask->rank() == 0) return std::nullopt;
    if (mask->rank() == 1 || mask->sizes[mask->rank() - 2] == 1) {
      masking.hidden = hidden;
      continue;
    }
    // For other sizes PyTorch adds a causal mask to the scores, so that a NaN in a hidden key would show.
    masking.isCausal = metaOf(found.query)->sizes.back() == metaOf(found.value)->sizes.back();
    if (!masking.isCausal || !hidesLaterKeys(matcher.constant(hidden), found.sizes.back()))
      return std::nullopt;
  }
  return masking;
}

Tensor withFourDimensions(const Tensor& x) { return reshaped(x, paddedTo(4, x.sizes())); }

/// A factor of `product`, with the batch of the scores and with its rows contiguous, as PyTorch's kernel
/// wants.
Tensor operandOf(const Tensor& x, const Node& product, const Shape& scores) {
  const auto withMatrix = [&](Shape sizes) {
    std::copy(x.sizes().end() - 2, x.sizes().end(), sizes.end() - 2);
    return sizes;
  };
  const Shape broadcast = withMatrix(product.meta().sizes);
  const Tensor grouped =
      withFourDimensions(reshaped(x.sizes() == broadcast ? x : expand(x, broadcast), withMatrix(scores)));
  return grouped.strides().back() == 1 ? grouped : contiguous(grouped);
}

Tensor isFinite(const Tensor& x) { return op("isfinite", {x}); }
Tensor exceeds(const Tensor& x, double limit) { return op("gt.Scalar", {x, limit}); }

Tensor build(const WrittenAttention& found, const Masking& masking, const Builder& traced) {
  const Tensor query = operandOf(traced(found.query), *found.products, found.sizes);
  Tensor key = operandOf(transpose(traced(found.transposedKey), -2, -1), *found.products, found.sizes);
  const Tensor value = operandOf(traced(found.value), *found.result, found.sizes);
  Tensor mask;
  if (!masking.bias.isNone()) mask = withFourDimensions(traced(masking.bias));
  if (!masking.hidden.isNone()) {
    const Tensor hidden = withFourDimensions(traced(masking.hidden));
    key = op("masked_fill.Scalar", {key, transpose(hidden, -2, -1), 0.0});
    mask = ~hidden;
  }
  const Tensor result = op("scaled_dot_product_attention", {query, key, value, mask, 0.0, masking.isCausal},
                           {{"scale", masking.scale}});

  // A softmax gives NaN for a row without one finite score, where PyTorch's attention may give zeros.
  Tensor usable = isFinite(sum(key, {-1}, true));
  if (masking.isCausal) {
    // PyTorch may also skip the later values, whose infinities the second product multiplies by zero.
    const Tensor faults = cumsum(~isFinite(value), -2);
    usable = exceeds(cumsum(usable, -2), 0) & eq(faults, narrow(faults, -2, faults.size(-2) - 1, 1));
  } else {
    usable = transpose(usable, -2, -1);
    if (mask.defined()) usable = usable & (masking.bias.isNone() ? mask : exceeds(mask, kLowest));
    usable = op("any.dim", {usable, -1, true});
  }
  // Each backend of PyTorch lays its result out differently, but `where` follows its first operand.
  const Tensor isValid = contiguous(expand(usable & isFinite(sum(query, {-1}, true)), result.sizes()));
  return reshaped(op("where.ScalarOther", {isValid, result, std::nan("")}), found.result->meta().sizes);
}

Replacement fused(Matcher& matcher, const Match& product) {
  const auto found = findAttention(matcher, product);
  const auto masking =
      found && !found->safe && found->sizes.size() <= 4 ? maskingOf(matcher, *found) : std::nullopt;
  return masking ? Replacement(std::bind_front(build, *found, *masking)) : nullptr;
}

}  // namespace

Graph recognizeAttention(const Graph& graph) { return replaceCalls(graph, {{attentionPattern(), fused}}); }

}  // namespace ingot::aten
