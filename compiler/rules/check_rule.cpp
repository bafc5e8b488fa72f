#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "compiler/debug/comparison.h"
#include "compiler/rules/user_rule.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/kernels/elements.h"
#include "ir/replay/replay.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

class Runner : public Replay {
 public:
  using Replay::runApart;

 private:
  Tensor attribute(const Node& node, const Attribute& /*attribute*/) override {
    bug("a rule reads {}", node.target);
  }
  Arg evaluate(const Graph& /*owner*/, const Node& node, const Resolver& resolve) override {
    return callNode(node, resolve);
  }
  bool keepsValues() const override { return true; }
};

/// Values from `low` to `high`. Whole ones bring ties and zeros, and positive ones suit roots and logarithms.
struct Spread {
  double low = 0;
  double high = 0;
  bool isWhole = false;
  bool isExtreme = false;
};
constexpr Spread kCoin = {0, 2, true};
/// At the ends of the range, rounding alone moves some results by this share.
constexpr double kExtremeTolerance = 2e-2;

/// The extreme spreads show an epsilon, and reach past every threshold that the rule names.
std::vector<Spread> spreadsFor(const UserRule& rule) {
  // Beyond this a number is a marker, such as a mask's, and every sum would round its other terms away.
  constexpr double kLargestThreshold = 1e5;
  double reach = 100;
  const auto widen = [&](const Arg& leaf) {
    if (!leaf.is<double>() && !(leaf.is<Sym>() && leaf.toSym().isConstant())) return;
    if (const double size = std::abs(leaf.toDouble()); size <= kLargestThreshold)
      reach = std::max(reach, 4 * size);
  };
  for (const Graph* side : {&rule.pattern, &rule.replacement}) {
    for (const auto& node : side->nodes()) {
      // Lists hold sizes and dimensions.
      std::ranges::for_each(node->args, widen);
      std::ranges::for_each(node->keywords, widen, &Keyword::value);
    }
  }
  return {{-1, 1}, {0, 2}, {-8, 8}, {-3, 4, true}, {-1e-3, 1e-3, false, true}, {-reach, reach, false, true}};
}

class Trial {
 public:
  /// The first round is the smallest, for a counterexample that can be read.
  Trial(const Spread& spread, bool isSmallest, std::mt19937_64& generator)
      : spread_(spread), isSmallest_(isSmallest), generator_(generator) {}

  Arg sample(const Arg& type) {
    if (type.is<Sym>()) return sized(type.toSym());
    if (!type.is<Tensor>()) return type;
    Shape sizes;
    for (const Sym& size : type.toTensor().sizes()) sizes.push_back(max(sized(size), 0));
    const Tensor tensor = Tensor::allocate(type.toTensor().dtype(), sizes);
    const Spread spread = tensor.dtype() == DType::Bool ? kCoin : spread_;
    std::vector<double> values(tensor.numel().value());
    for (double& value : values) {
      value = spread.low + ((spread.high - spread.low) * 0x1p-53 * static_cast<double>(generator_() >> 11U));
      if (spread.isWhole || !isFloat(tensor.dtype())) value = std::floor(value);
    }
    kernels::writeAll(tensor, values);
    return tensor;
  }

 private:
  Sym sized(const Sym& size) {
    return substitute(size, [&](const Atom& symbol) -> std::optional<Sym> {
      const auto wanted = static_cast<int64_t>(isSmallest_ ? 2 : 1 + (generator_() % 8));
      return sizes_.try_emplace(symbol.name, std::clamp(wanted, symbol.range.min, symbol.range.max))
          .first->second;
    });
  }

  Spread spread_;
  bool isSmallest_;
  std::mt19937_64& generator_;
  std::map<std::string, int64_t> sizes_;
};

std::string describe(const Arg& value, size_t first = 0) {
  constexpr size_t kShown = 8;
  if (!value.is<Tensor>()) return printArg(value);
  const Tensor tensor = value.toTensor();
  const std::vector<double> all = kernels::readAll<double>(tensor);
  const auto shown = std::span(all).subspan(first, std::min(kShown, all.size() - first));
  return fmt::format("{}{} [{}{:.6g}{}]", shortName(tensor.dtype()), toString(tensor.sizes()),
                     first > 0 ? fmt::format("from element {}: ", first) : "", fmt::join(shown, ", "),
                     first + shown.size() < all.size() ? ", ..." : "");
}

[[noreturn]] void refuse(const UserRule& rule, const Args& inputs, const Tensor& expected,
                         const Tensor& actual, const std::string& failure) {
  size_t worst = 0;
  if (actual.defined() && actual.sizes() == expected.sizes() && actual.numel().value() > 8) {
    const std::vector<double> wanted = kernels::readAll<double>(expected);
    const std::vector<double> got = kernels::readAll<double>(actual);
    const auto gap = [&](size_t i) {
      return std::isnan(got[i]) != std::isnan(wanted[i]) ? HUGE_VAL
                                                         : std::fmax(std::abs(got[i] - wanted[i]), 0);
    };
    for (size_t i = 0; i < wanted.size(); ++i) worst = gap(i) > gap(worst) ? i : worst;
  }
  std::string text;
  const std::vector<Node*> names = rule.pattern.placeholders();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool isAligned = inputs[i].is<Tensor>() && inputs[i].toTensor().sizes() == expected.sizes();
    text += fmt::format("\n  {:11}  {}", names[i]->target, describe(inputs[i], isAligned ? worst : 0));
  }
  fail("{} changes results. A counterexample:{}\n  pattern      {}\n  replacement  {}", rule.name, text,
       describe(expected, worst), actual.defined() ? describe(actual, worst) : "fails: " + failure);
}

}  // namespace

Tensor runRule(const UserRule& rule, const Graph& side, const Args& values) {
  const std::vector<Node*> names = rule.pattern.placeholders();
  Args inputs;
  for (const Node* input : side.placeholders())
    inputs.push_back(values[std::ranges::find(names, input->target, &Node::target) - names.begin()]);
  return Runner().runApart(side, inputs).front().toTensor();
}

void checkRule(const UserRule& rule, const Args& types) {
  const HandlerScope scope(denseHandler());
  constexpr int64_t kManyElements = 256;
  bool isSmall = true;
  forEachTensor(types, [&](const Tensor& type) {
    isSmall = isSmall && (!type.numel().isConstant() || type.numel().value() < kManyElements);
  });
  std::string failure;
  bool ran = false;
  const std::vector<Spread> spreads = spreadsFor(rule);
  std::mt19937_64 generator(0);
  for (size_t number = 0; number < spreads.size() * (isSmall ? 16 : 1); ++number) {
    const Spread& spread = spreads[number % spreads.size()];
    Trial trial(spread, number < spreads.size(), generator);
    Args inputs;
    for (const Arg& type : types) inputs.push_back(trial.sample(type));
    const auto attempt = [&](const Graph& side) {
      try {
        return runRule(rule, side, inputs);
      } catch (const Error& error) {
        failure = error.what();
        return Tensor();
      }
    };
    // A model could not have such inputs either.
    const Tensor expected = attempt(rule.pattern);
    if (!expected.defined()) continue;
    // A replacement is free not to overflow.
    if (spread.isExtreme &&
        !std::ranges::all_of(debug::valuesOf(expected), [](double value) { return std::isfinite(value); }))
      continue;
    ran = true;
    const Tensor actual = attempt(rule.replacement);
    const auto tolerance = spread.isExtreme ? std::optional(kExtremeTolerance) : std::nullopt;
    if (!actual.defined() ||
        !debug::allPass(debug::compare({{"out", actual}}, {{"out", expected}}, tolerance)))
      refuse(rule, inputs, expected, actual, failure);
  }
  if (!ran)
    fail("{} cannot be checked, because its pattern refuses every random input: {}", rule.name, failure);
}

}  // namespace ingot
