// GELU is written with its factors and terms in many orders, so both sides are compared as polynomials.
// Recursion is bounded by kMostSteps.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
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

class GeluFinder {
 public:
  GeluFinder(Calls& calls, Node* input, Node* curve) : calls_(calls), input_(input), curve_(curve) {}

  bool equals(const Arg& value, const Polynomial& wanted) {
    const double tolerance = input_->meta().dtype == DType::F64 ? 1e-10 : 1e-5;
    const auto found = evaluate(value, 0);
    return found && std::ranges::equal(*found, wanted, [&](const auto& a, const auto& b) {
             return a.first == b.first && std::abs(a.second - b.second) <= tolerance * b.second;
           });
  }

  /// The value, computed from `from`, that is `x * (1 + curve) / 2`.
  const Node* findResult(Node* from, int steps) {
    if (equals(from, {{{1, 0}, 0.5}, {{1, 1}, 0.5}})) return from;
    for (Node* user : calls_.usersOf(*from)) {
      const Node* found = steps < kMostSteps && evaluate(user, 0) ? findResult(user, steps + 1) : nullptr;
      if (found != nullptr) return found;
    }
    return nullptr;
  }

 private:
  std::optional<Polynomial> evaluate(const Arg& value, int steps) {
    if (value == Arg(input_)) return Polynomial{{{1, 0}, 1}};
    if (value == Arg(curve_)) return Polynomial{{{0, 1}, 1}};
    if (const auto number = calls_.number(value))
      return *number > 0 ? std::optional(Polynomial{{{0, 0}, *number}}) : std::nullopt;
    if (steps == kMostSteps || !isLike(value, input_)) return std::nullopt;

    const Args sum = calls_.sum(value);
    if (const Args operands = sum.empty() ? calls_.product(value) : sum; !operands.empty()) {
      auto left = evaluate(operands[0], steps + 1);
      const auto right = left ? evaluate(operands[1], steps + 1) : std::nullopt;
      if (!right) return std::nullopt;
      if (sum.empty()) return times(*left, *right);
      for (const auto& [powers, coefficient] : *right) (*left)[powers] += coefficient;
      return left;
    }
    const Args power = calls_.argumentsOf(value, {"pow.Tensor_Scalar"});
    const Args operands = power.empty() ? calls_.quotient(value) : power;
    const double number = operands.empty() ? 0 : calls_.number(operands[1]).value_or(0);
    const auto base = number > 0 ? evaluate(operands[0], steps + 1) : std::nullopt;
    if (!base) return std::nullopt;
    if (power.empty()) return times(*base, {{{0, 0}, 1 / number}});
    if (number == 2) return times(*base, *base);
    return number == 3 ? std::optional(times(*base, times(*base, *base))) : std::nullopt;
  }

  Calls& calls_;
  Node* input_;
  Node* curve_;
};

/// The values shortly before `curve` that could be the input.
std::vector<Node*> candidatesFor(Node* curve) {
  constexpr size_t kMostCandidates = 16;
  std::vector<Node*> found = {curve};
  for (size_t i = 0; i < found.size() && i < kMostCandidates; ++i) {
    found[i]->forEachInput([&](Node* input) {
      if (isLike(input, curve) && std::ranges::count(found, input) == 0) found.push_back(input);
    });
  }
  return found;
}

/// PyTorch's f32 kernel for the erf form overflows on the largest numbers, and turns infinity into NaN. From
/// 10 on, GELU is the identity in that precision.
Tensor faithfulGelu(const Tensor& x, bool isTanh) {
  const Tensor fused = gelu(x, isTanh);
  if (isTanh || x.dtype() != DType::F32) return fused;
  return where(call("aten.gt.Scalar", {x, 10}).toTensor(), x, fused);
}

}  // namespace

Graph recognizeGelu(const Graph& graph) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Polynomial exact = {{{1, 0}, 1 / std::numbers::sqrt2}};
  const Polynomial approximate = {{{1, 0}, slope}, {{3, 0}, slope * 0.044715}};
  Calls calls(graph);
  Replacements replacements;
  for (const auto& curve : graph.nodes()) {
    const Args args = calls.argumentsOf(curve.get(), {"erf.default", "tanh.default"});
    if (args.empty() || !isWideFloat(curve.get())) continue;
    const bool isTanh = curve->target == "aten.tanh.default";
    for (Node* input : candidatesFor(curve.get())) {
      GeluFinder finder(calls, input, curve.get());
      const Node* result =
          finder.equals(args[0], isTanh ? approximate : exact) ? finder.findResult(curve.get(), 0) : nullptr;
      if (result != nullptr)
        replacements[result] = [=](const Resolver& resolve) {
          return faithfulGelu(resolve(input).toTensor(), isTanh);
        };
    }
  }
  return replaceCalls(graph, replacements);
}

}  // namespace ingot::aten
