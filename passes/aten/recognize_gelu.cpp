// GELU is written with its factors and terms in many orders, so both sides are compared as polynomials.
// Recursion is bounded by kMostSteps.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/dispatch/functions.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr int kMostSteps = 7;

/// Coefficients by the powers of the input and of the erf or tanh. All are positive, so no infinity cancels
/// in the graph that would not in the polynomial.
using Polynomial = std::map<std::pair<int, int>, double>;

Polynomial times(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [left, first] : a) {
    for (const auto& [right, second] : b)
      result[{left.first + right.first, left.second + right.second}] += first * second;
  }
  return result;
}

const Graph& arithmetic() {
  static const Graph pattern = parsePattern("add(a, addend) | mul(a, factor) | a / divisor | a ** exponent");
  return pattern;
}

struct Evaluator {
  Matcher& matcher;
  Node* input;
  Node* curve;

  bool equals(const Arg& value, const Polynomial& wanted) const {
    const double tolerance = input->meta().dtype == DType::F64 ? 1e-10 : 1e-5;
    const auto found = evaluate(value, 0);
    return found && std::ranges::equal(*found, wanted, [&](const auto& a, const auto& b) {
             return a.first == b.first && std::abs(a.second - b.second) <= tolerance * b.second;
           });
  }

  std::optional<Polynomial> evaluate(const Arg& value, int steps) const {
    if (value == Arg(input)) return Polynomial{{{1, 0}, 1}};
    if (value == Arg(curve)) return Polynomial{{{0, 1}, 1}};
    if (const auto number = matcher.number(value))
      return *number > 0 ? std::optional(Polynomial{{{0, 0}, *number}}) : std::nullopt;
    const auto step =
        steps < kMostSteps && isLike(value, input) ? matcher.match(arithmetic(), value) : std::nullopt;
    auto left = step ? evaluate((*step)["a"], steps + 1) : std::nullopt;
    if (!left) return std::nullopt;
    if (const double divisor = matcher.number((*step)["divisor"]).value_or(0);
        divisor > 0 && std::isfinite(divisor))
      return times(*left, {{{0, 0}, 1 / divisor}});
    if (const auto exponent = matcher.number((*step)["exponent"]); exponent == 2 || exponent == 3)
      return times(*left, exponent == 2 ? *left : times(*left, *left));
    if (const auto factor = evaluate((*step)["factor"], steps + 1)) return times(*left, *factor);
    const auto addend = evaluate((*step)["addend"], steps + 1);
    if (!addend) return std::nullopt;
    for (const auto& [powers, coefficient] : *addend) (*left)[powers] += coefficient;
    return left;
  }
};

/// `last` and the values of its dtype and sizes shortly before it.
std::vector<Node*> leadingUpTo(Node* last) {
  constexpr size_t kMostCandidates = 16;
  std::vector<Node*> found = {last};
  for (size_t i = 0; i < found.size() && i < kMostCandidates; ++i) {
    found[i]->forEachInput([&](Node* input) {
      if (isLike(input, last) && std::ranges::count(found, input) == 0) found.push_back(input);
    });
  }
  return found;
}

/// PyTorch's f32 kernel for the erf form overflows on the largest numbers, and turns infinity into NaN. From
/// 10 on, GELU is the identity in that precision.
Tensor faithfulGelu(const Tensor& x, bool isTanh) {
  Tensor fused = gelu(x, isTanh);
  if (isTanh || x.dtype() != DType::F32) return fused;
  return where(op("gt.Scalar", {x, 10}), x, fused);
}

Replacement fused(Matcher& matcher, const Match& last) {
  static const Graph curves = parsePattern("aten.erf.default(inner) | aten.tanh.default(inner)");
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (!isWideFloat(&last.root())) return nullptr;
  for (Node* curve : leadingUpTo(&last.root())) {
    const auto match = matcher.match(curves, curve);
    if (!match) continue;
    const bool isTanh = curve->target == "aten.tanh.default";
    const Polynomial inner = isTanh ? Polynomial{{{1, 0}, slope}, {{3, 0}, slope * 0.044715}}
                                    : Polynomial{{{1, 0}, 1 / std::numbers::sqrt2}};
    for (Node* input : leadingUpTo(curve)) {
      const Evaluator evaluator{matcher, input, curve};
      if (evaluator.equals((*match)["inner"], inner) &&
          evaluator.equals(&last.root(), {{{1, 0}, 0.5}, {{1, 1}, 0.5}}))
        return [=](const Builder& traced) { return faithfulGelu(traced(input), isTanh); };
    }
  }
  return nullptr;
}

}  // namespace

Graph recognizeGelu(const Graph& graph) { return replaceCalls(graph, {{arithmetic(), fused}}); }

}  // namespace ingot::aten
