// Recursion is bounded by kMostSteps.
#include "passes/analysis/attention.h"

#include <algorithm>
#include <cmath>

#include "ir/kernels/elements.h"

namespace ingot {
namespace {

constexpr size_t kMostSteps = 6;
/// Adding at most this much rounds a score by under 1e-5. It covers relative position biases and Swin's -100.
constexpr double kSmallAddend = 128;

// The second form of `blind` is Core ATen's.
constexpr std::string_view kSoftmax = R"(
  peak = prim.reduce(scores, 'max', [dim])
  powers = e & exp(scores - peak)
  total = prim.reduce(e, 'sum', [dim])
  softmax = (aten.softmax.int(scores, dim, _) | aten._softmax.default(scores, dim, _)
             | powers / total | powers * (1 / total))
  lowest(a) = prim.map('eq', [a, -inf], _)
  no(a) = prim.map('not', [a], _)
  blind = lowest(peak) | no(prim.reduce(no(lowest(scores)), 'sum', [dim]))
  softmax | where(guard & blind, 0, softmax)
)";

constexpr std::string_view kScores = R"(
  (left @ right | scores * factor | scores / divisor | scores + addend | scores - subtrahend
   | where(kept, scores, fill) | where(hidden, fill, scores))
)";

bool isMatrix(const Arg& arg) { return metaOf(arg) != nullptr && metaOf(arg)->rank() >= 2; }

bool isPowerOfTwo(double factor) { return std::abs(factor) == std::ldexp(1.0, std::ilogb(factor)); }

/// Walks back from the second product.
class Finder {
 public:
  explicit Finder(Matcher& matcher) : matcher_(matcher) {}

  std::optional<WrittenAttention> find(const Match& product) {
    static const Graph pattern = parsePattern(kSoftmax);
    found_ = {.result = &product.root(), .value = product["value"]};
    if (!isWideFloat(&product.root()) || !isMatrix(product["weights"]) || !isMatrix(found_.value))
      return std::nullopt;
    const Shape& from = product.node("weights").meta().sizes;
    const Shape& to = product.root().meta().sizes;
    if (!std::equal(from.begin(), from.end() - 1, to.begin(), to.end() - 1)) return std::nullopt;
    const Arg weights = beforeRegrouping(product["weights"]);
    const auto softmax = matcher_.match(pattern, weights);
    if (!softmax || !isLike((*softmax)["scores"], weights)) return std::nullopt;
    const TensorMeta& meta = *metaOf(weights);
    found_.sizes = meta.sizes;
    found_.safe = !(*softmax)["guard"].isNone();
    std::ranges::copy(softmax->calls(), std::back_inserter(inside_));
    const bool isAlongKeys = wrapDim((*softmax)["dim"].toInt(), meta.rank()) == meta.rank() - 1;
    if (!isAlongKeys || meta.numel() == 0 || !follow((*softmax)["scores"], 0)) return std::nullopt;
    return factorsMerge() && addendsMerge() ? std::optional(found_) : std::nullopt;
  }

 private:
  /// Attention has one scale. It must overflow or vanish where the written factors do.
  bool factorsMerge() {
    double scale = 1;
    for (const WrittenAttention::Step& step : found_.steps) {
      if (step.op != ScalarOp::Mul && step.op != ScalarOp::Div) continue;
      const double number = std::abs(*matcher_.number(step.operand));
      const double factor = step.op == ScalarOp::Mul ? number : 1 / number;
      if ((scale - 1) * (factor - 1) < 0) return false;
      scale *= factor;
    }
    return std::isnormal(static_cast<float>(scale));
  }

  /// Attention adds one bias, after scaling. A large addend rounds the scores, as in `(scores + b) - b`, and
  /// would round them otherwise if it were merged with another or scaled first.
  bool addendsMerge() {
    Args addends;
    bool isRegrouped = false;
    for (const WrittenAttention::Step& step : found_.steps) {
      if (step.op == ScalarOp::Add || step.op == ScalarOp::Sub) {
        addends.push_back(step.operand);
      } else if (step.op != ScalarOp::Where && !addends.empty()) {
        isRegrouped = isRegrouped || !isPowerOfTwo(*matcher_.number(step.operand));
      }
    }
    return (addends.size() <= 1 && !isRegrouped) ||
           std::ranges::all_of(addends, [&](const Arg& addend) { return isSmallOrInfinite(addend); });
  }

  bool isSmallOrInfinite(const Arg& addend) {
    const auto isHarmless = [](double value) { return std::abs(value) <= kSmallAddend || std::isinf(value); };
    if (const auto number = matcher_.number(addend)) return isHarmless(*number);
    const Tensor values = matcher_.constant(addend);
    return values.defined() &&
           std::ranges::all_of(kernels::readAll<double>(withoutBroadcasting(values)), isHarmless);
  }

  /// Looks through calls that keep the matrices and their order.
  Arg beforeRegrouping(Arg value) {
    static const Graph pattern = parsePattern("regrouped(source)");
    while (const auto view = matcher_.match(pattern, value)) {
      if (!isMatrix(value) || !isMatrix((*view)["source"])) break;
      const Shape& from = view->node("source").meta().sizes;
      const Shape& to = view->root().meta().sizes;
      if (product(from) != product(to) || !std::equal(from.end() - 2, from.end(), to.end() - 2)) break;
      inside_.push_back(&view->root());
      value = (*view)["source"];
    }
    return value;
  }

  std::optional<WrittenAttention::Step> stepOf(const Match& match) {
    using enum ScalarOp;
    for (const auto& [op, name] : {std::pair(Mul, "factor"),
                                   {Div, "divisor"},
                                   {Add, "addend"},
                                   {Sub, "subtrahend"},
                                   {Where, "fill"}}) {
      if (match[name].isNone()) continue;
      const auto number = matcher_.number(match[name]);
      if ((op == Mul || op == Div) && !std::isnormal(static_cast<float>(number.value_or(0)))) break;
      // Shifting all scores alike serves only to round them.
      if ((op == Add || op == Sub) && number.value_or(0) != 0) break;
      return WrittenAttention::Step{op, &match.root(), match[name], match["kept"], match["hidden"]};
    }
    return std::nullopt;
  }

  bool follow(const Arg& given, size_t depth) {
    static const Graph pattern = parsePattern(kScores);
    const size_t before = inside_.size();
    const Arg scores = beforeRegrouping(given);
    inside_.push_back(scores.toNode());
    const auto leadsToProduct = [&](const Match& match) {
      if (isMatrix(match["left"]) && isMatrix(match["right"])) {
        found_.products = &match.root();
        found_.query = match["left"];
        found_.transposedKey = match["right"];
        return isSelfContained();
      }
      const auto step = depth < kMostSteps && isLike(match["scores"], scores) ? stepOf(match) : std::nullopt;
      if (!step || !follow(match["scores"], depth + 1)) return false;
      found_.steps.push_back(*step);
      return true;
    };
    if (matcher_.match(pattern, scores, leadsToProduct)) return true;
    inside_.resize(before);
    return false;
  }

  bool isSelfContained() const {
    const auto isInside = [&](const Node* user) {
      return user == found_.result || std::ranges::count(inside_, user) > 0;
    };
    return std::ranges::all_of(
        inside_, [&](const Node* node) { return std::ranges::all_of(matcher_.users.of(*node), isInside); });
  }

  Matcher& matcher_;
  WrittenAttention found_;
  std::vector<const Node*> inside_;
};

}  // namespace

const Graph& attentionPattern() {
  static const Graph pattern = parsePattern("weights @ value");
  return pattern;
}

std::optional<WrittenAttention> findAttention(Matcher& matcher, const Match& product) {
  return Finder(matcher).find(product);
}

}  // namespace ingot
