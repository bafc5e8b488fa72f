// Recursion is bounded by kMostSteps.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/kernels/elements.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();
constexpr int kMostSteps = 6;

struct Attention {
  const Node* result = nullptr;
  const Node* products = nullptr;
  /// The sizes of the scores.
  Shape sizes;
  Arg query;
  Arg transposedKey;
  Arg value;
  double scale = 1;
  /// At most one of these three. `hidden` is the same for all queries.
  Arg bias;
  Arg hidden;
  bool isCausal = false;
};

class AttentionFinder {
 public:
  explicit AttentionFinder(const Graph& graph) : calls_(graph) {}

  std::optional<Attention> find(Node* result) {
    const Args product = factorsOf(result);
    if (product.empty() || !isWideFloat(result) || !hasBatchOf(*metaOf(product[0]), result->meta()))
      return std::nullopt;
    const Arg weights = beforeRegrouping(product[0]);
    const Args softmax =
        isPrivate(weights) ? calls_.argumentsOf(weights, {"softmax.int", "_softmax.default"}) : Args();
    if (softmax.empty() || !isLike(softmax[0], weights)) return std::nullopt;
    const TensorMeta& meta = *metaOf(weights);
    found_ = {.result = result, .sizes = meta.sizes, .value = product[1]};
    if (meta.rank() > 4 || meta.numel() == 0 || wrapDim(softmax[1].toInt(), meta.rank()) != meta.rank() - 1 ||
        !followScores(softmax[0], 0))
      return std::nullopt;
    // For other sizes PyTorch adds a causal mask to the scores, so that a NaN in a hidden key would show.
    if (found_.isCausal && metaOf(found_.query)->sizes.back() != metaOf(found_.value)->sizes.back())
      return std::nullopt;
    return found_;
  }

 private:
  static bool hasBatchOf(const TensorMeta& a, const TensorMeta& b) {
    return std::equal(a.sizes.begin(), a.sizes.end() - 1, b.sizes.begin(), b.sizes.end() - 1);
  }
  bool isPrivate(const Arg& value) {
    return metaOf(value) != nullptr && calls_.soleUser(*value.toNode()) != nullptr;
  }

  Args factorsOf(const Arg& value) const {
    Args args = calls_.argumentsOf(value, {"matmul.default", "bmm.default", "mm.default"});
    const auto isMatrix = [](const Arg& arg) { return metaOf(arg) != nullptr && metaOf(arg)->rank() >= 2; };
    return std::ranges::all_of(args, isMatrix) ? args : Args();
  }

  /// Looks through calls that keep the matrices and their order.
  Arg beforeRegrouping(Arg value) {
    while (isPrivate(value)) {
      const Args args = calls_.argumentsOf(value, {"view.default", "_unsafe_view.default", "reshape.default",
                                                   "expand.default", "clone.default"});
      if (args.empty() || metaOf(args[0]) == nullptr) break;
      const Shape& from = metaOf(args[0])->sizes;
      const Shape& to = metaOf(value)->sizes;
      if (from.size() < 2 || to.size() < 2 || product(from) != product(to) ||
          !std::equal(from.end() - 2, from.end(), to.end() - 2))
        break;
      value = args[0];
    }
    return value;
  }

  bool followScores(const Arg& given, int steps) {
    const Arg scores = beforeRegrouping(given);
    if (steps == kMostSteps || !isPrivate(scores) || metaOf(scores)->dtype != found_.result->meta().dtype)
      return false;
    if (const Args factors = factorsOf(scores); !factors.empty()) {
      found_.products = scores.toNode();
      found_.query = factors[0];
      found_.transposedKey = factors[1];
      return true;
    }
    const Attention before = found_;
    const auto follows = [&](const Arg& source) {
      if (isLike(source, scores) && followScores(source, steps + 1)) return true;
      found_ = before;
      return false;
    };
    const Args quotient = calls_.quotient(scores);
    const Args factors = quotient.empty() ? calls_.product(scores) : quotient;
    for (size_t side = 0; side < (quotient.empty() ? factors.size() : 1); ++side) {
      const double factor = calls_.number(factors[1 - side]).value_or(0);
      if (factor <= 0) continue;
      found_.scale *= quotient.empty() ? factor : 1 / factor;
      return follows(factors[side]);
    }
    if (metaOf(scores)->sizes != found_.sizes || !found_.bias.isNone() || !found_.hidden.isNone() ||
        found_.isCausal)
      return false;
    const Args terms = found_.scale == 1 ? calls_.sum(scores) : Args();
    for (size_t side = 0; side < terms.size(); ++side) {
      const TensorMeta* bias = metaOf(terms[1 - side]);
      if (bias == nullptr || bias->dtype != metaOf(scores)->dtype) continue;
      found_.bias = terms[1 - side];
      if (follows(terms[side])) return true;
    }
    const Args fill = calls_.argumentsOf(scores, {"masked_fill.Scalar"});
    if (!fill.empty() && fill[2] == Arg(kLowest)) return takeMask(fill[1]) && follows(fill[0]);
    const Args choice = calls_.argumentsOf(scores, {"where.self", "where.ScalarSelf"});
    return !choice.empty() && isLowest(choice[1]) && takeMask(choice[0]) && follows(choice[2]);
  }

  Tensor constant(const Arg& arg) {
    return arg.is<Node*>() ? calls_.constants().valueOf(*arg.toNode()) : Tensor();
  }

  bool isLowest(const Arg& arg) {
    const Tensor value = constant(arg);
    const auto element = value.defined() ? commonElement(value) : std::nullopt;
    return arg == Arg(kLowest) || (element && element->is(kLowest));
  }

  /// Filling hides a NaN in a key, and PyTorch's mask does not. Only for these two kinds can that be undone.
  bool takeMask(const Arg& mask) {
    const TensorMeta* meta = metaOf(mask);
    if (meta == nullptr || meta->dtype != DType::Bool || meta->rank() == 0) return false;
    if (meta->rank() == 1 || meta->sizes[meta->rank() - 2] == 1) {
      found_.hidden = mask;
      return true;
    }
    const Tensor value = constant(mask);
    const Sym& keys = found_.sizes.back();
    if (!value.defined() || value.size(-1) != keys || value.size(-2) != keys) return false;
    const std::vector<int64_t> elements = kernels::readAll<int64_t>(value);
    const auto side = static_cast<size_t>(keys.value());
    for (size_t i = 0; i < elements.size(); ++i) {
      if ((elements[i] != 0) != (i % side > i / side % side)) return false;
    }
    found_.isCausal = true;
    return true;
  }

  Calls calls_;
  Attention found_;
};

Tensor reshaped(const Tensor& x, const Shape& sizes) { return x.sizes() == sizes ? x : reshape(x, sizes); }

Tensor withFourDimensions(const Tensor& x) {
  Shape sizes = x.sizes();
  sizes.insert(sizes.begin(), 4 - sizes.size(), 1);
  return reshaped(x, sizes);
}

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

Tensor isFinite(const Tensor& x) { return call("aten.isfinite.default", {x}).toTensor(); }
Tensor exceeds(const Tensor& x, double limit) { return call("aten.gt.Scalar", {x, limit}).toTensor(); }
Tensor maskedFill(const Tensor& x, const Tensor& mask, double value) {
  return call("aten.masked_fill.Scalar", {x, mask, value}).toTensor();
}

Tensor build(const Attention& found, const Resolver& resolve) {
  const Tensor query = operandOf(resolve(found.query).toTensor(), *found.products, found.sizes);
  Tensor key =
      operandOf(transpose(resolve(found.transposedKey).toTensor(), -2, -1), *found.products, found.sizes);
  const Tensor value = operandOf(resolve(found.value).toTensor(), *found.result, found.sizes);
  Tensor mask;
  if (!found.bias.isNone()) mask = withFourDimensions(resolve(found.bias).toTensor());
  if (!found.hidden.isNone()) {
    const Tensor hidden = withFourDimensions(resolve(found.hidden).toTensor());
    key = maskedFill(key, transpose(hidden, -2, -1), 0);
    mask = ~hidden;
  }
  const Tensor result = call("aten.scaled_dot_product_attention.default",
                             {query, key, value, mask, 0.0, found.isCausal}, {{"scale", found.scale}})
                            .toTensor();

  // A softmax gives NaN for a row without one finite score, where PyTorch's attention may give zeros.
  Tensor usable = isFinite(sum(key, {-1}, true));
  if (found.isCausal) {
    // PyTorch may also skip the later values, whose infinities the second product multiplies by zero.
    const Tensor faults = cumsum(~isFinite(value), -2);
    usable = exceeds(cumsum(usable, -2), 0) & eq(faults, narrow(faults, -2, faults.size(-2) - 1, 1));
  } else {
    usable = transpose(usable, -2, -1);
    if (mask.defined()) usable = usable & (found.bias.isNone() ? mask : exceeds(mask, kLowest));
    usable = call("aten.any.dim", {usable, -1, true}).toTensor();
  }
  // Each backend of PyTorch lays its result out differently, but `where` follows its first operand.
  const Tensor isValid = contiguous(expand(usable & isFinite(sum(query, {-1}, true)), result.sizes()));
  return reshaped(call("aten.where.ScalarOther", {isValid, result, std::nan("")}).toTensor(),
                  found.result->meta().sizes);
}

}  // namespace

Graph recognizeAttention(const Graph& graph) {
  AttentionFinder finder(graph);
  Replacements replacements;
  for (const auto& node : graph.nodes()) {
    if (const auto found = finder.find(node.get())) replacements[node.get()] = std::bind_front(build, *found);
  }
  return replaceCalls(graph, replacements);
}

}  // namespace ingot::aten
