#include <algorithm>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

struct Norm {
  /// What is divided: the input, less its mean if `isCentered`.
  Arg input;
  Arg variance;
  bool isCentered = false;
  /// The last sizes of the input.
  Shape sizes;
  double epsilon = 0;
  Arg weight;
  Arg bias;
};

class NormFinder {
 public:
  explicit NormFinder(const Graph& graph) : calls_(graph) {}

  /// The last node of a norm whose division is `node`, and its parts.
  std::optional<std::pair<const Node*, Norm>> find(Node* node) {
    if (!isWideFloat(node)) return std::nullopt;
    norm_ = {};
    if (!matchesDivision(node) || !isLike(norm_.input, node)) return std::nullopt;
    if (norm_.weight.isNone()) node = absorb(node, &Calls::product, norm_.weight);
    if (norm_.isCentered) node = absorb(node, &Calls::sum, norm_.bias);
    return std::pair(node, norm_);
  }

 private:
  bool matchesDivision(Node* node) {
    if (const Args sides = calls_.quotient(node); !sides.empty())
      return matchesScaled(sides[0], varianceUnder(sides[1], "sqrt.default", 0.5));
    const Args sides = calls_.product(node);
    for (size_t i = 0; i < sides.size(); ++i) {
      if (matchesScaled(sides[i], varianceUnder(sides[1 - i], "rsqrt.default", -0.5))) return true;
    }
    return false;
  }

  /// The `v` of `root(v + epsilon)`.
  Arg varianceUnder(const Arg& value, std::string_view root, double exponent) {
    Args args = calls_.argumentsOf(value, {root, "pow.Tensor_Scalar"});
    if (args.empty() || (args.size() > 1 && calls_.number(args[1]) != exponent)) return {};
    const Args terms = calls_.sum(args[0]);
    for (size_t i = 0; i < terms.size(); ++i) {
      norm_.epsilon = calls_.number(terms[i]).value_or(0);
      if (norm_.epsilon > 0) return terms[1 - i];
    }
    return {};
  }

  /// The weight may be applied before the division.
  bool matchesScaled(const Arg& value, const Arg& variance) {
    if (matches(value, variance)) return true;
    const Args sides = calls_.product(value);
    for (size_t i = 0; i < sides.size(); ++i) {
      if (!matches(sides[i], variance) || !isParameter(sides[1 - i])) continue;
      norm_.weight = sides[1 - i];
      return true;
    }
    return false;
  }

  bool matches(const Arg& value, const Arg& variance) {
    const Args sides = calls_.difference(value);
    const Args mean = sides.empty() ? Args() : calls_.argumentsOf(sides[1], {"mean.dim"});
    const std::optional<Shape> centered =
        !mean.empty() && mean[0] == sides[0] ? reducedSizes(mean[0], mean[1], mean[2]) : std::nullopt;

    std::optional<Shape> sizes;
    if (const Args args = calls_.argumentsOf(variance, {"mean.dim"});
        !args.empty() && isSquare(args[0], value)) {
      sizes = reducedSizes(args[0], args[1], args[2]);
    } else if (const Args var = calls_.argumentsOf(variance, {"var.dim", "var.correction"}); !var.empty()) {
      const bool isBiased = var[2] == Arg(false) || calls_.number(var[2]) == 0;
      if (isBiased && centered && var[0] == sides[0] && reducedSizes(var[0], var[1], var[3]) == centered)
        sizes = centered;
    }
    if (!sizes || !isLike(value, value)) return false;
    norm_.isCentered = sizes == centered;
    norm_.input = value;
    norm_.variance = variance;
    norm_.sizes = *sizes;
    return metaOf(variance)->dtype == metaOf(value)->dtype;
  }

  bool isSquare(const Arg& square, const Arg& value) {
    const Args power = calls_.argumentsOf(square, {"pow.Tensor_Scalar", "square.default"});
    if (!power.empty()) return power[0] == value && (power.size() == 1 || calls_.number(power[1]) == 2);
    return calls_.product(square) == Args{value, value};
  }

  /// Nothing unless the dimensions are the last ones, and are kept.
  static std::optional<Shape> reducedSizes(const Arg& input, const Arg& dims, const Arg& keepsDims) {
    const TensorMeta* meta = metaOf(input);
    if (meta == nullptr || meta->rank() == 0 || keepsDims != Arg(true) || !dims.is<Args>() ||
        dims.toList().empty())
      return std::nullopt;
    const int64_t first = meta->rank() - std::ssize(dims.toList());
    if (std::ranges::any_of(dims.toDims(), [&](int64_t dim) { return wrapDim(dim, meta->rank()) < first; }))
      return std::nullopt;
    return Shape(meta->sizes.begin() + first, meta->sizes.end());
  }

  bool isParameter(const Arg& arg) const {
    const TensorMeta* meta = metaOf(arg);
    return meta != nullptr && meta->sizes == norm_.sizes && meta->dtype == metaOf(norm_.input)->dtype;
  }

  /// Takes in the one user of `node`, if that combines it with a parameter.
  Node* absorb(Node* node, Args (Calls::*operandsOf)(const Arg&) const, Arg& parameter) {
    Node* user = calls_.soleUser(*node);
    const Args sides = user != nullptr ? (calls_.*operandsOf)(user) : Args();
    if (sides.empty()) return node;
    const Arg& other = sides[sides[0] == Arg(node) ? 1 : 0];
    if (!isParameter(other)) return node;
    parameter = other;
    return user;
  }

  Calls calls_;
  Norm norm_;
};

/// PyTorch's kernel gives NaN or zeros for rows above 1e19, where the written steps give zeros only if their
/// own variance overflows. So large rows are scaled down, which changes no norm, and those rows become zeros.
Tensor layerNormOf(const Norm& norm, const Resolver& resolve) {
  const Tensor centered = resolve(norm.input).toTensor();
  const double limit = centered.dtype() == DType::F32 ? 0x1p40 : 0x1p400;
  const Tensor factor =
      call("aten.clamp_max.default", {rsqrt(resolve(norm.variance).toTensor()) * limit, 1}).toTensor();
  return layerNorm(centered * factor, resolve(norm.sizes).toShape(), resolve(norm.weight).toTensor(),
                   resolve(norm.bias).toTensor(), norm.epsilon);
}

}  // namespace

Graph recognizeNorms(const Graph& graph) {
  NormFinder finder(graph);
  Replacements replacements;
  for (const auto& node : graph.nodes()) {
    const auto found = finder.find(node.get());
    if (!found) continue;
    replacements[found->first] = [norm = found->second](const Resolver& resolve) {
      if (norm.isCentered) return layerNormOf(norm, resolve);
      return call("aten.rms_norm.default",
                  {resolve(norm.input), resolve(norm.sizes), resolve(norm.weight), norm.epsilon})
          .toTensor();
    };
  }
  return replaceCalls(graph, replacements);
}

}  // namespace ingot::aten
